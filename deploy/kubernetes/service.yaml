# Headless: each worker has only its own partitions' cases and metrics, so there is nothing to balance.
apiVersion: v1
kind: Service
metadata:
  name: foretrace
  labels:
    app.kubernetes.io/name: foretrace
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a worker in trouble is the one that most needs scraping
  selector:
    app.kubernetes.io/name: foretrace
  ports:
    - name: http
      port: 8000
      targetPort: http
