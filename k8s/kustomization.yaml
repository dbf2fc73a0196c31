# A trial cluster in the current namespace, with no TLS and no token. docs/deploy.md has the others.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - overlays/insecure
