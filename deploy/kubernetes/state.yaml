# A partition moves between workers with its checkpoint, so all of them mount this one volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: foretrace-state
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
