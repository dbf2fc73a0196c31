apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - coordinator.yaml
  - worker.yaml
  - network-policy.yaml
images:
  - name: tenon
    newName: tenon # Your image.
    newTag: 0.1.0
