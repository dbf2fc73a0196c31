# Scales the workers on the tasks that wait. Needs KEDA, and the component `monitoring`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaled-object.yaml
patches:
  # Or each apply would undo KEDA's choice.
  - target: {kind: Deployment, name: tenon-worker}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
