apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tenon-coordinator
spec:
  template:
    spec:
      containers:
        - name: coordinator
          env:
            - {name: TENON_INSECURE, value: "true"}
            - {name: TENON_TLS_CERT, $patch: delete}
            - {name: TENON_TLS_KEY, $patch: delete}
            - {name: TENON_TLS_CA, $patch: delete}
            - {name: TENON_TOKEN_FILE, $patch: delete}
          volumeMounts:
            - {mountPath: /etc/tenon, $patch: delete}
      volumes:
        - {name: credentials, $patch: delete}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon-worker
spec:
  template:
    spec:
      containers:
        - name: worker
          env:
            - {name: TENON_INSECURE, value: "true"}
            - {name: TENON_TLS_CERT, $patch: delete}
            - {name: TENON_TLS_KEY, $patch: delete}
            - {name: TENON_TLS_CA, $patch: delete}
            - {name: TENON_TOKEN_FILE, $patch: delete}
          volumeMounts:
            - {mountPath: /etc/tenon, $patch: delete}
      volumes:
        - {name: credentials, $patch: delete}
