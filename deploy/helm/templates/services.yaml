{{- $name := include "warmring.name" . }}
{{- $nodes := include "warmring.nodes" . -}}
# For clients: only nodes that are ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{ $nodes }}
spec:
  selector: {{ $nodes }}
  ports:
    - { name: memcache, port: 11211, targetPort: memcache }
    - { name: http, port: 11213, targetPort: http }
---
# For --join and for Prometheus. No node is ready until they have met, so it lists the unready too.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  labels: {{ $nodes }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ $nodes }}
  ports:
    - { name: peer, port: 11212, targetPort: peer }
    - { name: gossip, port: 11212, targetPort: gossip, protocol: UDP }
    - { name: metrics, port: 11213, targetPort: http }
