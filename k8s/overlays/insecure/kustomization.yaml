# No TLS and no token: whoever reaches the coordinator can run pipelines with the workers' secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - path: no-credentials.yaml
