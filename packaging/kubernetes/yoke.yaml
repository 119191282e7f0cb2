apiVersion: apps/v1
kind: Deployment
metadata:
  name: yoke
spec:
  selector:
    matchLabels: {app: yoke}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app: yoke}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # More than DRAIN_DELAY_SECONDS, DRAIN_TIMEOUT_SECONDS and 5 together.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: yoke
          # Your application, in /var/www/html of an image built on packaging/docker/Dockerfile.
          image: registry.example.com/app:1
          env:
            - {name: LISTEN_ADDR, value: ":8080"}
            - {name: INTERNAL_ADDR, value: "0.0.0.0:9090"}
            # Narrow this to the addresses that Prometheus can have.
            - {name: INTERNAL_ALLOW_IPS, value: "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,127.0.0.1"}
            # With no CPU limit, the defaults would follow the size of the node.
            - {name: PHP_WORKERS, value: "4"}
            - {name: ASYNC_WORKERS, value: "2"}
            - {name: TOKIO_WORKERS, value: "1"}
            - {name: WORKER_MAX_MEMORY_MIB, value: "100"}
            # Requests still arrive for a moment after SIGTERM, until every proxy has dropped the pod.
            - {name: DRAIN_DELAY_SECONDS, value: "5"}
            - {name: DRAIN_TIMEOUT_SECONDS, value: "25"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: internal, containerPort: 9090}
          startupProbe:
            httpGet: {path: /startupz, port: internal}
            periodSeconds: 1
            failureThreshold: 70
          readinessProbe:
            httpGet: {path: /readyz, port: internal}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: internal}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: yoke
spec:
  selector: {app: yoke}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: yoke
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: yoke}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: yoke
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: yoke}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # From prometheus-adapter-values.yaml.
    - type: Pods
      pods:
        metric: {name: oxphp_queue_depth}
        target: {type: AverageValue, averageValue: "2"}
    # A queue is empty at any load that the pods can carry, so alone it would scale down too far.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown:
      policies:
        - {type: Pods, value: 1, periodSeconds: 60}
