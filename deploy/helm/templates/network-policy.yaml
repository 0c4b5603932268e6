{{- if .Values.networkPolicy.enabled }}
{{- $nodes := include "warmring.nodes" . -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "warmring.name" . }}
  labels: {{ $nodes }}
spec:
  podSelector:
    matchLabels: {{ $nodes }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 11211 }]
      {{- with .Values.networkPolicy.clients }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{ port: 11212 }, { port: 11212, protocol: UDP }]
      from:
        - podSelector:
            matchLabels: {{ $nodes }}
    - ports: [{ port: 11213 }]
      {{- with .Values.networkPolicy.http }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
