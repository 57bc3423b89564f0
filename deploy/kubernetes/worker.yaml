apiVersion: apps/v1
kind: Deployment
metadata:
  name: canaryq-worker
spec:
  replicas: 2 # One can alert while the other restarts.
  # This is for changed settings. Before an image with a new schema, scale to 0 and migrate: see docs/deploying.md.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: canaryq, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: canaryq, app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 45 # CANARYQ_SHUTDOWN_GRACE, and time to release the jobs that outlast it.
      shareProcessNamespace: true # The pod then reaps what command handlers leave behind.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: canaryq, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: canaryq
          args: [worker]
          envFrom:
            - configMapRef: {name: canaryq-environment}
          env:
            - {name: CANARYQ_CONFIG, value: /etc/canaryq/canaryq.toml}
            - {name: CANARYQ_HTTP_ADDRESS, value: ":9464"}
            - {name: CANARYQ_SHUTDOWN_GRACE, value: 30s}
            - {name: CANARYQ_DATABASE_URL_FILE, value: /run/secrets/canaryq/database-url}
            - {name: CANARYQ_HANDLER_SECRET_FILE, value: /run/secrets/canaryq/handler-secret}
            - {name: CANARYQ_ALERT_WEBHOOK_URL_FILE, value: /run/secrets/canaryq/alert-webhook-url}
            # - {name: TEMPORAL_API_KEY_FILE, value: /run/secrets/canaryq/temporal-api-key}
          ports:
            - {name: metrics, containerPort: 9464}
          # No probe fails for an incident, which would restart the worker that reports it.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 640Mi} # The worker's own, and three times CANARYQ_PAYLOAD_MEMORY.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: queues, mountPath: /etc/canaryq, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/canaryq, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: queues
          configMap: {name: canaryq-queues}
        - name: secrets
          secret: {secretName: canaryq-worker, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: canaryq-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # An outage of PostgreSQL or Temporal must not block a node's drain.
  selector:
    matchLabels: {app.kubernetes.io/name: canaryq, app.kubernetes.io/component: worker}
