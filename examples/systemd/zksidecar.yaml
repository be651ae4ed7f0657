# The keys are the flags of `zksidecar run --help`. After a change:
#   sudo zksidecar run --config /etc/zksidecar/zksidecar.yaml --check-config
#   sudo systemctl reload zksidecar
zk: 127.0.0.1:2181

# Other names stay with the host's own resolver. If the sidecar is to be the only
# name server, give dns: 127.0.0.1:53 and list the former ones here.
dns-forward: "off"

# Users beside root who may drain, reload, and use the sidecar's ZooKeeper credentials.
#admin-allow: [deploy, "@ops"]

#services:
#  - service: billing
#    port: 8081
#    check: /health
