# Lets the pods of orders.yaml resolve names such as billing.zk.local:
#   kubectl patch deployment orders --patch-file dns-patch.yaml
# The sidecar becomes the pod's only name server, so NO name resolves while it restarts.
# Change the cluster's DNS address, and the namespace in the search list.
spec:
  template:
    spec:
      securityContext:
        # Port 53 without root.
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "53"}
      dnsPolicy: None
      dnsConfig:
        nameservers: [127.0.0.1]
        # To call services by their short names, add zk.local as the last entry.
        searches: [default.svc.cluster.local, svc.cluster.local, cluster.local]
        # As Kubernetes sets it. With less, musl (Alpine) cannot resolve db.default.svc.
        options: [{name: ndots, value: "5"}]
      initContainers:
        - name: zksidecar
          env:
            - {name: ZKSIDECAR_DNS, value: "127.0.0.1:53"}
            # kubectl get service -n kube-system kube-dns
            - {name: ZKSIDECAR_DNS_FORWARD, value: 10.96.0.10}
