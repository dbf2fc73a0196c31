apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tenon
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tenon}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
      scheme: https
      tlsConfig:
        serverName: tenon-coordinator # Workers have the same certificate.
        ca:
          secret: {name: tenon-tls, key: ca.crt}
      authorization:
        credentials: {name: tenon-token, key: token}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tenon-metrics
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tenon}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: http
