# Prometheus alert rules. They expect one scrape job for each cluster, named warmring or
# warmring-SOMETHING. docs/operations.md says what to do about each.
groups:
  - name: warmring
    rules:
      - alert: WarmringNoQuorum
        expr: warmring_cluster_state{state="no_quorum"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no quorum: once its lease ends, reads miss and writes fail."
      - alert: WarmringNotForming
        expr: warmring_cluster_state{state="forming"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not found its cluster."
      - alert: WarmringClusterGone
        expr: >-
          max by (job) (max_over_time(up{job=~"warmring.*"}[1h]))
          unless on (job) up{job=~"warmring.*"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.job }} answers."
      - alert: WarmringNodeDown
        expr: up{job=~"warmring.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      # Service discovery drops the target of a node that has gone, and `up` with it.
      - alert: WarmringNodeMissing
        expr: >-
          max by (job) (warmring_cluster_nodes{state="down"})
          > count by (job) (up{job=~"warmring.*"}) - sum by (job) (up{job=~"warmring.*"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.job }} is down, and no target of Prometheus's shows it."
      - alert: WarmringNodeBenched
        expr: max by (job) (max_over_time(warmring_cluster_nodes{state="benched"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.job }} was taken out after a stall."
      - alert: WarmringDiskFailing
        expr: warmring_disk_failing == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save its state, and so cannot vote."
      - alert: WarmringDiskTierFailing
        expr: warmring_extstore_files_failing > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A disk of {{ $labels.instance }} fails or hangs, so it goes on from memory."
      - alert: WarmringPeerMismatch
        expr: max by (job, cause) (warmring_cluster_obstacle) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.job }} runs but cannot be talked to: {{ $labels.cause }}."
      - alert: WarmringCopiesMissing
        expr: min by (job) (warmring_cluster_vnodes_short) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} vnodes of {{ $labels.job }} are short of a copy."
      - alert: WarmringRequestsFailing
        expr: rate(warmring_request_timeouts_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps getting no answer from the cluster."
      - alert: WarmringSlowReads
        expr: >-
          histogram_quantile(0.99, rate(warmring_request_duration_seconds_bucket{kind="read"}[5m]))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One read in 100 takes over 50 ms at {{ $labels.instance }}."
      - alert: WarmringPersistentPoolFull
        expr: increase(warmring_persistent_overflows_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is evicting long-lived items."
      - alert: WarmringConnectionsRunningOut
        expr: warmring_curr_connections / warmring_max_connections > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its connection limit."
