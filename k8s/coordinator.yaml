apiVersion: v1
kind: Service
metadata:
  name: tenon-coordinator
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: tenon, app.kubernetes.io/component: coordinator}
  ports:
    - {name: grpc, port: 7070}
    - {name: http, port: 7080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tenon-coordinator
spec:
  serviceName: tenon-coordinator
  replicas: 1 # There is one coordinator; its jobs outlive it in the state volume.
  selector:
    matchLabels: {app.kubernetes.io/name: tenon, app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tenon, app.kubernetes.io/component: coordinator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # Their TENON_* variables could be taken for flags.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: tenon
          command: [tenon, coordinator]
          args: ["--listen=0.0.0.0:7070", "--http=0.0.0.0:7080", --state-dir=/state, --insecure]
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: http, containerPort: 7080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
