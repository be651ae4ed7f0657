# A service with a native sidecar, for Kubernetes 1.30 or later. Change the two
# images, ZooKeeper's name, the cluster's DNS address and the search list.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 3
  # An old pod goes only when the new one has had time to register.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0}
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
        # Port 53 without root.
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "53"}

      # The sidecar is the pod's only name server, and forwards all other names.
      # A pod that uses only the balancer needs neither this, the sysctl nor the --dns flags.
      dnsPolicy: None
      dnsConfig:
        nameservers: [127.0.0.1]
        # To call services by their short names, add zk.local as the last entry.
        searches: [default.svc.cluster.local, svc.cluster.local, cluster.local]
        # As Kubernetes sets it. With less, musl (Alpine) cannot resolve db.default.svc.
        options: [{name: ndots, value: "5"}]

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
            - --dns=127.0.0.1:53
            - --dns-forward=10.96.0.10
            # For Prometheus. What changes anything still answers on loopback only.
            # If the service drains itself or uses our ZooKeeper credentials, add --admin-allow=ITS_UID.
            - --admin=0.0.0.0:8055
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: metrics, containerPort: 8055}
          # The service starts only after this passes, so it must not wait for the
          # service. No probe depends on ZooKeeper, or an outage would restart every pod.
          startupProbe:
            exec: {command: [zksidecar, probe]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            exec: {command: [zksidecar, probe]}
            timeoutSeconds: 5
          # A native sidecar gets SIGTERM only after the service has exited: too late to deregister.
          lifecycle:
            preStop:
              exec: {command: [zksidecar, drain]}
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
