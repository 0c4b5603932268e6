{{- if .Values.networkPolicy.enabled }}
{{- $nodes := include "warmring.nodes" . -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "warmring.name" . }}
  labels: {{ $nodes }}
spec:
  podSelector:
    {{- if .Values.gateway.enabled }}
    {{- $name := include "warmring.name" . }}
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [{{ $name }}, {{ $name }}-gateway] }
    {{- else }}
    matchLabels: {{ $nodes }}
    {{- end }}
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
        {{- if .Values.gateway.enabled }}
        - podSelector:
            matchLabels: {{ include "warmring.gateways" . }}
        {{- end }}
    - ports: [{ port: 11213 }]
      {{- with .Values.networkPolicy.http }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
