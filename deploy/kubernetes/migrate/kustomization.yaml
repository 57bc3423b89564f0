# The migration. Run it to its end before the workers get a new image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
images:
  - name: canaryq
    newName: registry.example.com/canaryq
    newTag: v1
