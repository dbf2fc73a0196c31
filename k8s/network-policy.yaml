# tenon's ports have no TLS and no token, so only its own pods may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tenon
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tenon}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tenon}
