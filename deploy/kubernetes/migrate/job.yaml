apiVersion: batch/v1
kind: Job
metadata:
  name: canaryq-migrate
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 1800
  template:
    metadata:
      labels: {app.kubernetes.io/name: canaryq, app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: canaryq
          args: [migrate, --worker-role, canaryq_worker]
          env:
            # The only pod that has the schema owner's password.
            - {name: CANARYQ_DATABASE_URL_FILE, value: /run/secrets/canaryq/database-url}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/canaryq, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: canaryq-migrate, defaultMode: 0440}
