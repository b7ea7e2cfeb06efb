# Sends the outbox's events. One replica is active, and the other stands by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailrace-forwarder
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace-forwarder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace-forwarder}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # Keep it above TAILRACE_SHUTDOWN_TIMEOUT.
      terminationGracePeriodSeconds: 40
      # Otherwise each Service named tailrace-… adds variables that look like mistyped settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tailrace-forwarder}
      containers:
        - name: forwarder
          image: tailrace:dev
          args: [forward]
          envFrom:
            - configMapRef: {name: tailrace}
          env:
            - name: TAILRACE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: tailrace, key: database-url}
            - {name: TAILRACE_ADMIN_ADDR, value: ":9090"}
            - {name: TAILRACE_ADMIN_PROBES_ONLY, value: "true"}
          ports:
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
