# A coordinator and two workers. They need the Secrets that ../make-secrets prints.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - coordinator.yaml
  - worker.yaml
  - network-policy.yaml
images:
  - name: tenon
    newTag: 0.1.0
