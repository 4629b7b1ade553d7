apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: control-plane
spec:
  serviceName: control-plane
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: control-plane}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: control-plane
        stretto-cluster: main
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: control-plane}
      containers:
        - name: stretto
          image: stretto
          args: [control-plane, --config, /config/cluster.toml]
          envFrom:
            - secretRef: {name: backends, optional: true}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {port: http, path: /health, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - {name: config, configMap: {name: cluster}}
        - {name: credentials, secret: {secretName: cluster, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: control-plane
spec:
  # Callers name each pod, and find out for themselves which are healthy.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: control-plane}
  ports:
    - {name: grpc, port: 7400}
    - {name: http, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: control-plane
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: control-plane}
