{{- $name := include "warmring.name" . }}
{{- $job := include "warmring.job" . }}
{{- $labels := merge (dict "app.kubernetes.io/name" $name) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ include "warmring.nodes" . }}
  endpoints:
    - port: metrics
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ quote $job }} }
        # A pod's address changes at each restart, and its name does not.
        - { action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name] }
{{- if .Values.gateway.enabled }}
---
# A job of their own: the alerts are about nodes, and gateways come and go with their hosts.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}-gateway
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ include "warmring.gateways" . }}
  endpoints:
    - port: metrics
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ print "gateway-" $job | quote }} }
        - { action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name] }
{{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
{{- if not .Values.monitoring.serviceMonitor }}
{{- fail "monitoring.alerts needs monitoring.serviceMonitor, whose job they watch" }}
{{- end }}
{{- /* Each metric is narrowed to this release's job, or every release would alert for all. */}}
{{- $only := printf "job=%q" $job }}
{{- $rules := regexReplaceAll "\\bwarmring_\\w+" (.Files.Get "alerts.yml") (printf "${0}{%s}" $only) }}
{{- $rules = $rules | replace "\"}{" "\"," | replace "job=~\"warmring.*\"" $only }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  {{- fromYaml $rules | toYaml | nindent 2 }}
{{- end }}
