apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: evaluator
spec:
  serviceName: evaluator
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: evaluator}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: evaluator
        stretto-cluster: main
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: evaluator}
      containers:
        - name: stretto
          image: stretto
          args: [evaluator, --config, /config/cluster.toml]
          envFrom:
            - secretRef: {name: backends, optional: true}
          ports:
            - {name: grpc, containerPort: 7401}
          # The port opens once the backends have answered. Kubernetes' gRPC probe has no TLS.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - {name: config, configMap: {name: cluster}}
        - {name: credentials, secret: {secretName: cluster, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: evaluator
spec:
  # Callers name each pod, and find out for themselves which are healthy.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: evaluator}
  ports:
    - {name: grpc, port: 7401}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: evaluator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: evaluator}
