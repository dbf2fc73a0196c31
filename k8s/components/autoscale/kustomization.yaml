# Scales the workers on their use of CPU. Needs metrics-server.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - autoscaler.yaml
patches:
  # Or each apply would undo the autoscaler's choice.
  - target: {kind: Deployment, name: tenon-worker}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
