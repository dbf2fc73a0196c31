# tenon's pods may reach one another. Others need a policy that admits them.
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
---
# The coordinator admits pods here, and whole namespaces, that are labelled as clients. It dials
# no one.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tenon-coordinator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tenon, app.kubernetes.io/component: coordinator}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {tenon-client: "true"}
        - namespaceSelector:
            matchLabels: {tenon-client: "true"}
      ports:
        - port: grpc
        - port: http
