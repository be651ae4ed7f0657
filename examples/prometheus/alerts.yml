# Alert rules for zksidecar. They assume that the sidecars are scraped as job "zksidecar".
# `promtool test rules alerts_test.yml` tests them.
groups:
  - name: zksidecar
    rules:
      - alert: ZksidecarDown
        expr: up{job="zksidecar"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The sidecar at {{ $labels.instance }} does not answer."

      # A drain, maintenance or an operator's rule is someone's choice, and raises nothing.
      - alert: ZksidecarServiceNotRegistered
        expr: sum without (phase) (zksidecar_service_phase{phase=~"starting|unhealthy|unconfirmed"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} at {{ $labels.address }} is not registered; `zksidecar status` says why."

      - alert: ZksidecarFenced
        expr: zksidecar_service_phase{phase="fenced"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} at {{ $labels.address }} was the primary, and may lack later writes. Make it a replica, or promote it."

      - alert: ZksidecarServiceFlapping
        expr: changes(zksidecar_last_deregistration_timestamp_seconds[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} at {{ $labels.address }} keeps leaving the registry."

      - alert: ZksidecarRegistrationRefused
        expr: zksidecar_registration_problem == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "ZooKeeper refuses the node of {{ $labels.service }}, another sidecar claims {{ $labels.address }}, or a rule cannot be read."

      # One alert for the fleet, since an outage reaches every sidecar at once.
      - alert: ZksidecarZooKeeperUnreachable
        expr: avg by (job) (zksidecar_zookeeper_connected) < 0.5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Most sidecars cannot reach ZooKeeper. They serve the last known peers, so hold off deploys.

      - alert: ZksidecarSessionsExpiring
        expr: increase(zksidecar_zookeeper_sessions_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The sidecar at {{ $labels.instance }} keeps losing its session; look for pauses, or raise --session-timeout."

      - alert: ZksidecarPeersStale
        expr: max without (service) (zksidecar_stale_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "The sidecar at {{ $labels.instance }} routes by lists that are over five minutes old."

      # A retired service stays followed, so being empty is not enough.
      - alert: ZksidecarNoInstances
        expr: max by (job, service) (zksidecar_instances) == 0 and max by (job, service) (max_over_time(zksidecar_instances[1h])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has lost all of its instances."

      # The counter also covers names with selectors.
      - alert: ZksidecarLastResort
        expr: |
          max by (job, service) (zksidecar_last_resort_instances) > 0
            or sum by (job, service) (rate(zksidecar_proxy_last_resort_requests_total[2m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Requests for {{ $labels.service }} go to instances that failed their checks or lost ZooKeeper, because no other is listed."

      - alert: ZksidecarRequestsFailing
        expr: |
          sum by (job, service) (rate(zksidecar_proxy_requests_total{code="5xx"}[5m]))
            / sum by (job, service) (rate(zksidecar_proxy_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the requests for {{ $labels.service }} end in a 5xx."

      - alert: ZksidecarInstanceSick
        expr: max by (job, service, address) (max_over_time(zksidecar_proxy_outlier[1m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Callers pass over {{ $labels.address }} of {{ $labels.service }}, which passes its check but is failing, slow or hung."

      - alert: ZksidecarDNSFailing
        expr: |
          sum by (job, instance) (rate(zksidecar_dns_responses_total{rcode="SERVFAIL"}[5m]))
            / sum by (job, instance) (rate(zksidecar_dns_responses_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The sidecar at {{ $labels.instance }} answers over 5% of queries with SERVFAIL."
