rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a deploy, a drain, a short outage and a retired service raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="zksidecar", instance="a"}', values: 1 0 1x30}
      - {series: 'zksidecar_service_phase{service="orders", phase="drained"}', values: 1x30}
      - {series: 'zksidecar_service_phase{service="db", phase="standby"}', values: 1x30}
      - {series: 'zksidecar_service_phase{service="billing", phase="starting"}', values: 1 1 0x30}
      - {series: 'zksidecar_last_deregistration_timestamp_seconds{service="orders"}', values: 0 60x30}
      - {series: 'zksidecar_zookeeper_connected{job="zksidecar", instance="a"}', values: 1 0 1x30}
      - {series: 'zksidecar_zookeeper_sessions_total{instance="a"}', values: 1 1 2x30}
      - {series: 'zksidecar_stale_seconds{service="orders"}', values: 0 20 0x30}
      - {series: 'zksidecar_instances{service="retired"}', values: 0x30}
      - {series: 'zksidecar_proxy_requests_total{service="orders", code="2xx"}', values: 0+1000x30}
      - {series: 'zksidecar_proxy_requests_total{service="orders", code="5xx"}', values: 0+1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: each rule fires on its fault
    interval: 1m
    input_series:
      - {series: 'up{job="zksidecar", instance="a"}', values: 0x30}
      - {series: 'zksidecar_service_phase{service="db", phase="fenced"}', values: 1x30}
      # The phase changes, and the service stays out.
      - {series: 'zksidecar_service_phase{service="orders", phase="unhealthy"}', values: 1x17 0x12}
      - {series: 'zksidecar_service_phase{service="orders", phase="unconfirmed"}', values: 0x17 1x12}
      - {series: 'zksidecar_last_deregistration_timestamp_seconds{service="orders"}', values: 0+60x30}
      - {series: 'zksidecar_registration_problem{service="orders"}', values: 1x30}
      - {series: 'zksidecar_zookeeper_connected{job="zksidecar", instance="b"}', values: 0x30}
      - {series: 'zksidecar_zookeeper_sessions_total{instance="b"}', values: 1+1x30}
      - {series: 'zksidecar_stale_seconds{service="orders"}', values: 0+60x30}
      - {series: 'zksidecar_instances{service="orders"}', values: 3 3 0x30}
      - {series: 'zksidecar_last_resort_instances{service="orders"}', values: 0 0 3x30}
      - {series: 'zksidecar_proxy_last_resort_requests_total{service="billing"}', values: 0+10x30}
      - {series: 'zksidecar_proxy_requests_total{service="orders", code="2xx"}', values: 0+100x30}
      - {series: 'zksidecar_proxy_requests_total{service="orders", code="5xx"}', values: 0+10x30}
      - {series: 'zksidecar_proxy_outlier{service="orders", address="10.1.0.20:80", cause="slow"}', values: 1x30}
      - {series: 'zksidecar_dns_responses_total{instance="b", rcode="SERVFAIL"}', values: 0+10x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ZksidecarDown"}', value: 1}
          - {labels: '{alertname="ZksidecarServiceNotRegistered"}', value: 1}
          - {labels: '{alertname="ZksidecarFenced"}', value: 1}
          - {labels: '{alertname="ZksidecarServiceFlapping"}', value: 1}
          - {labels: '{alertname="ZksidecarRegistrationRefused"}', value: 1}
          - {labels: '{alertname="ZksidecarZooKeeperUnreachable"}', value: 1}
          - {labels: '{alertname="ZksidecarSessionsExpiring"}', value: 1}
          - {labels: '{alertname="ZksidecarPeersStale"}', value: 1}
          - {labels: '{alertname="ZksidecarNoInstances"}', value: 1}
          - {labels: '{alertname="ZksidecarLastResort"}', value: 2}
          - {labels: '{alertname="ZksidecarRequestsFailing"}', value: 1}
          - {labels: '{alertname="ZksidecarInstanceSick"}', value: 1}
          - {labels: '{alertname="ZksidecarDNSFailing"}', value: 1}
