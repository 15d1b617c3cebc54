# Two coordinators behind one Service, and four workers. docs/cluster.md lists the Secret that this needs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: paimon-flight
data:
  PAIMON_FLIGHT_PROPERTIES_FILE: /secrets/spark-defaults.conf
  PAIMON_FLIGHT_CLUSTER_SECRET_FILE: /secrets/cluster-secret
  PAIMON_FLIGHT_TLS_CERT: /secrets/tls.crt
  PAIMON_FLIGHT_TLS_KEY: /secrets/tls.key
  PAIMON_FLIGHT_WORKER_TLS_CA: /secrets/ca.crt
  PAIMON_FLIGHT_METRICS_LISTEN: 0.0.0.0:32011
  PAIMON_FLIGHT_LOG_FORMAT: json
---
apiVersion: v1
kind: Service
metadata:
  name: paimon-flight
spec:
  selector: { app: paimon-flight, role: coordinator }
  # A session lives in one coordinator, so a client that reconnects should reach the same one.
  sessionAffinity: ClientIP
  ports:
    - { name: flight, port: 32010 }
---
# Headless, so that its name resolves to every worker that is ready.
apiVersion: v1
kind: Service
metadata:
  name: paimon-workers
spec:
  clusterIP: None
  selector: { app: paimon-flight, role: worker }
  ports:
    - { name: work, port: 32020 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paimon-flight
spec:
  replicas: 2
  selector:
    matchLabels: { app: paimon-flight, role: coordinator }
  template:
    metadata:
      labels: { app: paimon-flight, role: coordinator }
    spec:
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: coordinator
          image: paimon-flight
          args: [serve, --workers, "paimon-workers:32020", --users-file, /secrets/users.toml]
          envFrom:
            - configMapRef: { name: paimon-flight }
          resources:
            requests: { cpu: "2" }
            limits: { memory: 8Gi }
          readinessProbe:
            httpGet: { path: /ready, port: 32011 }
          livenessProbe:
            httpGet: { path: /health, port: 32011 }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: paimon-flight }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paimon-workers
spec:
  replicas: 4
  selector:
    matchLabels: { app: paimon-flight, role: worker }
  template:
    metadata:
      labels: { app: paimon-flight, role: worker }
    spec:
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: worker
          image: paimon-flight
          args: [worker, --listen, "0.0.0.0:32020"]
          envFrom:
            - configMapRef: { name: paimon-flight }
          # A worker counts its cores by this limit.
          resources:
            limits: { cpu: "8", memory: 32Gi }
          readinessProbe:
            httpGet: { path: /ready, port: 32011 }
          livenessProbe:
            httpGet: { path: /health, port: 32011 }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: paimon-flight }
