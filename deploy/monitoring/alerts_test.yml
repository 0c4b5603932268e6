# promtool test rules deploy/monitoring/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a node dies and is back soon, and nobody is woken
    interval: 1m
    input_series:
      - {series: 'up{job="warmring",instance="a"}', values: 1 0 0 1x20}
      - {series: 'up{job="warmring",instance="b"}', values: 1x23}
      - {series: 'warmring_cluster_nodes{job="warmring",instance="b",state="down"}', values: 0 1 1 0x20}
      - {series: 'warmring_cluster_vnodes_short{job="warmring",instance="b"}', values: 0 2731 900 0x20}
      - {series: 'warmring_request_timeouts_total{job="warmring",instance="b"}', values: 0 5x20}
      - {series: 'warmring_cluster_state{job="warmring",instance="a",state="forming"}', values: 0 1 1 0x20}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []
  - name: each lasting fault raises its alert
    interval: 1m
    input_series:
      - {series: 'warmring_cluster_state{job="warmring",instance="a",state="no_quorum"}', values: 1x20}
      - {series: 'warmring_cluster_state{job="warmring",instance="b",state="forming"}', values: 1x20}
      - {series: 'up{job="warmring",instance="a"}', values: 1x20}
      - {series: 'up{job="warmring",instance="c"}', values: 0x20}
      - {series: 'warmring_cluster_nodes{job="warmring",instance="a",state="down"}', values: 1x20}
      - {series: 'up{job="other",instance="d"}', values: 0x20}
      - {series: 'warmring_cluster_nodes{job="warmring",instance="a",state="benched"}', values: 0x14 1 0x5}
      - {series: 'warmring_disk_failing{job="warmring",instance="a"}', values: 1x20}
      - {series: 'warmring_disk_failing{job="warmring",instance="b"}', values: 0x20}
      - {series: 'warmring_extstore_files_failing{job="warmring",instance="a"}', values: 1x20}
      - {series: 'warmring_extstore_files_failing{job="warmring",instance="b"}', values: 0x20}
      - {series: 'warmring_cluster_obstacle{job="warmring",instance="a",cause="key"}', values: 1x20}
      - {series: 'warmring_cluster_obstacle{job="warmring",instance="a",cause="udp"}', values: 0x20}
      - {series: 'warmring_cluster_vnodes_short{job="warmring",instance="a"}', values: 12x20}
      - {series: 'warmring_request_timeouts_total{job="warmring",instance="a"}', values: 0+10x20}
      - {series: 'warmring_request_duration_seconds_bucket{instance="a",kind="read",le="0.032768"}', values: 0+90x20}
      - {series: 'warmring_request_duration_seconds_bucket{instance="a",kind="read",le="0.131072"}', values: 0+100x20}
      - {series: 'warmring_request_duration_seconds_bucket{instance="a",kind="read",le="+Inf"}', values: 0+100x20}
      - {series: 'warmring_persistent_overflows_total{instance="a"}', values: 0+1x20}
      - {series: 'warmring_curr_connections{instance="a"}', values: 1000x20}
      - {series: 'warmring_max_connections{instance="a"}', values: 1024x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WarmringNoQuorum"}', value: 1}
          - {labels: '{alertname="WarmringNotForming"}', value: 1}
          - {labels: '{alertname="WarmringNodeDown"}', value: 1}
          - {labels: '{alertname="WarmringNodeBenched"}', value: 1}
          - {labels: '{alertname="WarmringDiskFailing"}', value: 1}
          - {labels: '{alertname="WarmringDiskTierFailing"}', value: 1}
          - {labels: '{alertname="WarmringPeerMismatch"}', value: 1}
          - {labels: '{alertname="WarmringCopiesMissing"}', value: 1}
          - {labels: '{alertname="WarmringRequestsFailing"}', value: 1}
          - {labels: '{alertname="WarmringSlowReads"}', value: 1}
          - {labels: '{alertname="WarmringPersistentPoolFull"}', value: 1}
          - {labels: '{alertname="WarmringConnectionsRunningOut"}', value: 1}
  - name: service discovery drops one node of a cluster, and every node of another
    interval: 1m
    input_series:
      - {series: 'up{job="warmring",instance="a"}', values: 1x20}
      - {series: 'up{job="warmring",instance="b"}', values: 1x20}
      - {series: 'up{job="warmring",instance="c"}', values: 1x4 stale}
      - {series: 'warmring_cluster_nodes{job="warmring",instance="a",state="down"}', values: 0x4 1x15}
      - {series: 'warmring_cluster_nodes{job="warmring",instance="b",state="down"}', values: 0x4 1x15}
      - {series: 'up{job="warmring-other",instance="d"}', values: 1x4 stale}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="WarmringNodeMissing",job="warmring"}', value: 1}
          - {labels: '{alertname="WarmringClusterGone",job="warmring-other"}', value: 1}
