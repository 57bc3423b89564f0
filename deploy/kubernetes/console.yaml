apiVersion: apps/v1
kind: Deployment
metadata:
  name: canaryq-console
spec:
  replicas: 2 # Producers and callbacks come here too.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: canaryq, app.kubernetes.io/component: console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: canaryq, app.kubernetes.io/component: console}
    spec:
      terminationGracePeriodSeconds: 20
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: console
          image: canaryq
          args: [serve]
          envFrom:
            - configMapRef: {name: canaryq-environment}
          env:
            - {name: CANARYQ_API_ADDRESS, value: ":9470"}
            - {name: CANARYQ_DATABASE_URL_FILE, value: /run/secrets/canaryq/database-url}
            - {name: CANARYQ_ADMIN_TOKEN_FILE, value: /run/secrets/canaryq/admin-token}
            - {name: CANARYQ_PRODUCER_TOKEN_FILE, value: /run/secrets/canaryq/producer-token}
            - {name: CANARYQ_VIEWER_TOKEN_FILE, value: /run/secrets/canaryq/viewer-token}
            # - {name: TEMPORAL_API_KEY_FILE, value: /run/secrets/canaryq/temporal-api-key}
          ports:
            - {name: http, containerPort: 9470}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Not /readyz: an outage of PostgreSQL would take every pod out, just when an alert links here.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]} # Until the Service has stopped sending requests.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/canaryq, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: canaryq-console, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: canaryq-console
spec:
  selector: {app.kubernetes.io/name: canaryq, app.kubernetes.io/component: console}
  ports:
    - {name: http, port: 9470, targetPort: http}
