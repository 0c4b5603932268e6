global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: warmring
    static_configs:
      - targets: ["node1:11213", "node2:11213", "node3:11213"]
    dns_sd_configs:
      - { names: [extra], type: A, port: 11213, refresh_interval: 10s }

  # A job of its own, since the alerts take each target of the other for a node.
  - job_name: gateway-warmring
    static_configs:
      - targets: ["gateway:11213"]
