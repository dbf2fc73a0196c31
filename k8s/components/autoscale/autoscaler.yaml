apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tenon-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: tenon-worker}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown: # Rows that leave with a worker may have to be computed again.
      policies:
        - {type: Percent, value: 25, periodSeconds: 60}
