apiVersion: 1
providers:
  - name: warmring
    type: file
    options: { path: /etc/grafana/dashboards }
