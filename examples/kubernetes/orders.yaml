# A service with a native sidecar, for Kubernetes 1.30 or later. Change the two
# images and ZooKeeper's name. The service calls others at 127.0.0.1:8054.
# For names such as billing.zk.local, see dns-patch.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 3
  # An old pod goes only when a new one has registered, so a wrong --zk stops a rollout at its first pod.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        - name: zksidecar
          image: zksidecar
          imagePullPolicy: IfNotPresent
          restartPolicy: Always
          args:
            - run
            - --zk=zookeeper.default.svc.cluster.local:2181
            - --service=orders
            - --port=8080
            - --check=/health
            - --advertise=$(POD_IP)
            # Dubbo callers need 15s, and Spring callers 40s. Raise the sleep and the grace period with it.
            - --drain-delay=5s
            # For Prometheus. What changes anything still answers on loopback only.
            # If the service drains itself or uses our ZooKeeper credentials, add --admin-allow=ITS_UID.
            - --admin=0.0.0.0:8055
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: metrics, containerPort: 8055}
          # The service starts only after this passes, so it must not wait for the service.
          # This and the liveness probe ignore ZooKeeper, or an outage would restart every pod.
          startupProbe:
            exec: {command: [zksidecar, probe]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            exec: {command: [zksidecar, probe]}
            timeoutSeconds: 5
          # Passes from the first registration on, also during a later outage.
          readinessProbe:
            httpGet: {path: /readyz, port: 8055}
            periodSeconds: 2
            timeoutSeconds: 5
          # A native sidecar gets SIGTERM only after the service has exited: too late to deregister.
          lifecycle:
            preStop:
              exec: {command: [zksidecar, drain, --final]}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/zksidecar}

      containers:
        - name: orders
          image: orders
          imagePullPolicy: IfNotPresent
          command: [orders]
          readinessProbe:
            httpGet: {path: /health, port: 8080}
          # The two hooks run side by side. This one is 2 s longer than --drain-delay.
          lifecycle:
            preStop:
              sleep: {seconds: 7}
          securityContext: *confined

      volumes:
        - {name: state, emptyDir: {}}
