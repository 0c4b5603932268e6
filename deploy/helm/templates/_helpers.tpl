{{/* Every object's name begins with this. The longest suffix must still fit into 63 characters. */}}
{{- define "warmring.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (contains "warmring" $name) }}{{ $name = print $name "-warmring" }}{{ end -}}
{{- if or (gt (len $name) 52) (not (regexMatch "^[a-z]" $name)) -}}
{{- fail (printf "the name %s must begin with a letter and have at most 52 characters" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The label that picks this release's nodes. */}}
{{- define "warmring.nodes" -}}
{ app.kubernetes.io/name: {{ include "warmring.name" . }} }
{{- end -}}

{{- define "warmring.gateways" -}}
{ app.kubernetes.io/name: {{ include "warmring.name" . }}-gateway }
{{- end -}}

{{- define "warmring.secret" -}}
{{- .Values.existingSecret | default (include "warmring.name" .) -}}
{{- end -}}

{{/* The release's job in Prometheus. The alerts want one for each cluster. */}}
{{- define "warmring.job" -}}
warmring-{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end -}}

{{/* YAML's numbers arrive as floats, which would print as 1e+06. */}}
{{- define "warmring.text" -}}
{{- if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end -}}
{{- end -}}

{{/* Takes a list of a value's name and the value, and gives megabytes. */}}
{{- define "warmring.megabytes" -}}
{{- $size := include "warmring.text" (last .) | lower | nospace -}}
{{- if not (regexMatch "^[1-9][0-9]*([mgt]i?b?)?$" $size) -}}
{{- fail (printf "%s is %v, and must be a whole size such as 512Mi or 4Gi" (first .) (last .)) -}}
{{- end -}}
{{- $unit := get (dict "g" 1024 "t" 1048576) (regexFind "[mgt]" $size) | default 1 -}}
{{- mul (regexFind "[0-9]+" $size) $unit -}}
{{- end -}}

{{- define "warmring.podSettings" -}}
enableServiceLinks: false
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 11211
  runAsGroup: 11211
  fsGroup: 11211
  seccompProfile: { type: RuntimeDefault }
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "warmring.containerSettings" -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
image: {{ $repository }}:{{ include "warmring.text" (.Values.image.tag | default .Chart.AppVersion) }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{- define "warmring.identity" -}}
- name: WARMRING_NAME
  valueFrom:
    fieldRef: { fieldPath: metadata.name }
- name: WARMRING_ZONE # empty unless Kubernetes copies this label from node to pod
  valueFrom:
    fieldRef: { fieldPath: "metadata.labels['topology.kubernetes.io/zone']" }
{{- end -}}

{{- define "warmring.health" -}}
readinessProbe:
  httpGet: { path: /readyz, port: http }
  periodSeconds: 2
livenessProbe:
  httpGet: { path: /healthz, port: http }
  periodSeconds: 10
  timeoutSeconds: 5
lifecycle:
  preStop: # lets the service stop sending new connections here
    exec: { command: [sleep, "5"] }
{{- end -}}
