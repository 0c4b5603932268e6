{{- if not .Values.existingSecret }}
{{- $name := include "warmring.name" . }}
{{- $present := lookup "v1" "Secret" .Release.Namespace $name -}}
# The cluster key: new at the first install, and from then on whatever the Secret holds.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{ include "warmring.nodes" . }}
data:
  cluster.key: {{ dig "data" "cluster.key" (randAlphaNum 64 | b64enc) $present | quote }}
{{- end }}
