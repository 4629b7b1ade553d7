# The example's worker. Copy this file for each of yours.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: movie-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: movie-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: movie-worker}
    spec:
      # A worker lets its tasks finish for up to 30 s.
      terminationGracePeriodSeconds: 45
      containers:
        - name: stretto
          image: stretto
          args: [worker, /opt/stretto/examples/movie/workers.py, --concurrency, "32"]
          env:
            - {name: STRETTO_SERVER, value: "router:7400"}
            - {name: STRETTO_TLS_CA, value: /credentials/ca.crt}
            - name: STRETTO_TOKEN
              valueFrom:
                secretKeyRef: {name: worker, key: worker.token}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
      volumes:
        - {name: credentials, secret: {secretName: worker, defaultMode: 0440}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: movie-worker
spec:
  scaleTargetRef: {name: movie-worker}
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # One pod for each worker's concurrency. Running tasks count, or busy pods would be
        # removed. Every control plane reports the same queues, hence the max.
        threshold: "32"
        query: |
          sum(max by (task_type, state) (stretto_queue_depth{
            stretto_namespace="default", task_type=~"get_movie|wrap_movie", state=~"ready|running"
          }))
