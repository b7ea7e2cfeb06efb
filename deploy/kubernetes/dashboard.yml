# The dashboard and API. They speak plain HTTP, so an Ingress for them must add TLS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailrace-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace-dashboard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace-dashboard}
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
      containers:
        - name: dashboard
          image: tailrace:dev
          args: [dashboard]
          envFrom:
            - configMapRef: {name: tailrace}
          env:
            - name: TAILRACE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: tailrace, key: database-url}
            - {name: TAILRACE_ADMIN_ADDR, value: ":9090"}
            - name: TAILRACE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: tailrace, key: admin-token}
          ports:
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
            failureThreshold: 6
          # Not /readyz: the dashboard must stay reachable to report that the database is down.
          readinessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: tailrace-dashboard
spec:
  selector: {app.kubernetes.io/name: tailrace-dashboard}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
