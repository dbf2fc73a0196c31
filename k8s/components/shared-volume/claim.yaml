apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tenon-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
