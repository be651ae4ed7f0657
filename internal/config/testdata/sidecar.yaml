# Two services beside one sidecar.
zk: zk1:2181,zk2:2181/prod
session-timeout: 20s
advertise: 127.0.0.1
dns-forward: off
state-dir: /var/lib/zksidecar
upstream:
  db: tcp://127.0.0.1:5432
tag: [blue]
services:
  - service: orders
    port: 8080
    weight: 200
    check: [/health, "exec:test -e /run/ready"]
    meta: {version: 1.10}
  - service: reports
    port: 9090
    protocol: grpc
