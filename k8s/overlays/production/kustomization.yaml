# The base in a namespace of its own, with spill space reserved and workers spread over the nodes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tenon
resources:
  - namespace.yaml
  - ../../base
patches:
  - path: worker.yaml
