# A gateway on port 11201, which is the one address to give clients.
# Three nodes behind it: memcached on ports 11211, 11221 and 11231, and dashboards two ports higher.
#
#   docker compose up --detach
#   docker compose up --detach --scale extra=2        # five nodes
#   docker compose --profile monitoring up --detach   # Prometheus on 9090, Grafana on 3000

x-image: &image
  image: ${IMAGE:-warmring:local}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *image
  pull_policy: never # the key service builds it
  depends_on:
    key: { condition: service_completed_successfully }
  environment:
    WARMRING_JOIN: node1,node2,node3
    WARMRING_KEY_FILE: /var/lib/warmring-key/cluster.key
    WARMRING_MEMORY_LIMIT: ${MEMORY_MB:-256}
  restart: unless-stopped
  stop_grace_period: 2m # a node hands its items over before it exits

services:
  # Makes the cluster's key, and from it the gateway's, on the first start.
  key:
    <<: *image
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${BASE:-debian:13-slim}
    entrypoint:
      - sh
      - -ec
      - |
        test -e "$$0" || { rm -f "$$1" && warmring keygen "$$0"; }
        test -e "$$1" || warmring keygen --gateway --key-file "$$0" "$$1"
      - /var/lib/warmring-key/cluster.key
      - /var/lib/warmring/gateway.key
    healthcheck: { disable: true }
    network_mode: none
    volumes: ["key:/var/lib/warmring-key", "gateway-key:/var/lib/warmring"]

  gateway:
    <<: *node
    command: --gateway --key-file /var/lib/warmring/gateway.key
    ports: ["${ADDRESS:-127.0.0.1}:11201:11211"]
    volumes: ["gateway-key:/var/lib/warmring:ro"]

  node1:
    <<: *node
    command: --name node1 --expect 3
    ports: ["${ADDRESS:-127.0.0.1}:11211:11211", "${ADDRESS:-127.0.0.1}:11213:11213"]
    volumes: ["key:/var/lib/warmring-key:ro", "node1:/var/lib/warmring"]

  node2:
    <<: *node
    command: --name node2 --expect 3
    ports: ["${ADDRESS:-127.0.0.1}:11221:11211", "${ADDRESS:-127.0.0.1}:11223:11213"]
    volumes: ["key:/var/lib/warmring-key:ro", "node2:/var/lib/warmring"]

  node3:
    <<: *node
    command: --name node3 --expect 3
    ports: ["${ADDRESS:-127.0.0.1}:11231:11211", "${ADDRESS:-127.0.0.1}:11233:11213"]
    volumes: ["key:/var/lib/warmring-key:ro", "node3:/var/lib/warmring"]

  # Any number of further nodes. They only join, so they can never found a second cluster.
  extra:
    <<: *node
    deploy: { replicas: 0 }
    volumes: ["key:/var/lib/warmring-key:ro", /var/lib/warmring]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["${ADDRESS:-127.0.0.1}:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["${ADDRESS:-127.0.0.1}:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # as a viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/warmring.json
    volumes:
      - ./compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/warmring.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/warmring.yml:ro
      - ./monitoring/grafana-dashboard.json:/etc/grafana/dashboards/warmring.json:ro

volumes:
  key:
  gateway-key:
  node1:
  node2:
  node3:
