# Your service, with its handlers. The example order service stands in for it: replace the
# image, the command and ORDERS_ADDR. The example needs CREATE on schema public, for its tables.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailrace-workers
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace-workers}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace-workers}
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
            matchLabels: {app.kubernetes.io/name: tailrace-workers}
      containers:
        - name: workers
          image: tailrace:dev
          command: [orders]
          envFrom:
            - configMapRef: {name: tailrace}
          env:
            - name: TAILRACE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: tailrace, key: database-url}
            - {name: TAILRACE_ADMIN_ADDR, value: ":9090"}
            - {name: TAILRACE_ADMIN_PROBES_ONLY, value: "true"}
            - {name: TAILRACE_ROLES, value: "publisher,consumer"}
            - {name: ORDERS_ADDR, value: ":8080"}
          ports:
            - {name: admin, containerPort: 9090}
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
