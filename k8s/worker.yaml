apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tenon, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tenon, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # Their TENON_* variables could be taken for flags.
      terminationGracePeriodSeconds: 300 # SIGTERM drains a worker.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: tenon
          command: [tenon, worker]
          args:
            - --coordinator=tenon-coordinator:7070
            - --listen=0.0.0.0:7071
            - --advertise=$(POD_IP):7071
            - --http=0.0.0.0:7081
            - --spill-dir=/spill
            - --insecure
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom:
            # AWS_* settings and TENON_SECRET_* values.
            - secretRef: {name: tenon, optional: true}
          ports:
            - {name: exchange, containerPort: 7071}
            - {name: http, containerPort: 7081}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources: # The worker takes its threads and memory budget from these limits.
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spill, mountPath: /spill}
      volumes:
        - name: spill
          emptyDir: {}
