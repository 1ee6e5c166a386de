apiVersion: apps/v1
kind: Deployment
metadata:
  name: foretrace
  labels:
    app.kubernetes.io/name: foretrace
spec:
  replicas: 2 # up to the number of partitions
  selector:
    matchLabels:
      app.kubernetes.io/name: foretrace
  template:
    metadata:
      labels:
        app.kubernetes.io/name: foretrace
    spec:
      terminationGracePeriodSeconds: 60 # longer than drain_timeout, with time for the last checkpoints
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: foretrace
          image: foretrace
          args:
            - serve
            - --from=kafka://kafka:9092/events
            - --to=kafka://kafka:9092/predictions
            - --alerts-to=kafka://kafka:9092/alerts
            - --dead-letters-to=kafka://kafka:9092/dead-letters
            - --kafka-client=confluent-kafka
            - --state=/state
            - --host=0.0.0.0
            - --port=8000
            # The task of the synthetic ward that `foretrace demo` writes.
            - --outcome=ICU admission
            - --ends=Discharge
            - --alert-threshold=0.5
          env:
            - name: FORETRACE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: foretrace
                  key: token
          ports:
            - name: http
              containerPort: 8000
          # Ten minutes, for a node on which the image's kernels do not run and have to be compiled.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          # Not /readyz: a restart mends neither a dead sink nor a full disk.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 6Gi } # the engines, and refit_memory_mib for the background process
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: state, mountPath: /state }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: foretrace-state
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
