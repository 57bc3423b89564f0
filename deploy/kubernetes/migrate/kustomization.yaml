# The migration. To upgrade: stop the workers, run this to its end, read its log, and start the new ones.
# docs/deploying.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
images:
  - name: canaryq
    newName: registry.example.com/canaryq
    newTag: v1
