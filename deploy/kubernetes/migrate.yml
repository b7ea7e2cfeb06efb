# Creates or upgrades the schema, as its owner. Let it complete before you roll out the rest.
apiVersion: batch/v1
kind: Job
metadata:
  name: tailrace-migrate
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      # Otherwise each Service named tailrace-… adds variables that look like mistyped settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: tailrace:dev
          args: [migrate]
          envFrom:
            - configMapRef: {name: tailrace}
          env:
            - name: TAILRACE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: tailrace, key: owner-database-url}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
