# Workers and the console. docs/deploying.md has the secrets to make first, and the order of the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, console.yaml]
# To upgrade: stop the workers, run migrate/ with the new image, and only then apply this.
images:
  - name: canaryq
    newName: registry.example.com/canaryq
    newTag: v1
# A change to either gives it a new name, which replaces the pods.
configMapGenerator:
  - name: canaryq-queues
    files: [canaryq.toml]
  - name: canaryq-environment
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - TEMPORAL_NAMESPACE=default
      - CANARYQ_LOG_FORMAT=json
      # Callbacks and the links in alerts lead here. Once the console has an Ingress, give that address.
      - CANARYQ_API_URL=http://canaryq-console:9470
