apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: router
spec:
  serviceName: router
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: router}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: router
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: router}
      containers:
        - name: stretto
          image: stretto
          args: [router, --config, /config/router.toml]
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {port: http, path: /health, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          # So that the service has stopped sending it calls.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 256Mi}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: state, mountPath: /state}
      volumes:
        - {name: config, configMap: {name: router}}
        - {name: credentials, secret: {secretName: router, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: router
spec:
  selector: {app.kubernetes.io/component: router}
  ports:
    - {name: grpc, port: 7400}
    - {name: http, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: router
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: router}
