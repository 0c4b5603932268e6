{{- if .Values.gateway.enabled }}
{{- $name := include "warmring.name" . }}
{{- $gateways := include "warmring.gateways" . }}
{{- $buffers := include "warmring.megabytes" (list "gateway.bufferMemory" .Values.gateway.bufferMemory) -}}
# Leads each client to the gateway on its own host.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-gateway
  labels: {{ $gateways }}
spec:
  internalTrafficPolicy: Local
  selector: {{ $gateways }}
  ports:
    - { name: memcache, port: 11211, targetPort: memcache }
    - { name: metrics, port: 11213, targetPort: http }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-gateway
  labels: {{ $gateways }}
spec:
  updateStrategy: # a host's new gateway is ready before its old one stops
    rollingUpdate: { maxSurge: 25%, maxUnavailable: 0 }
  selector:
    matchLabels: {{ $gateways }}
  template:
    metadata:
      labels: {{ $gateways }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "warmring.podSettings" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.gateway.nodeSelector }}
      tolerations: {{ toJson .Values.gateway.tolerations }}
      {{- if not .Values.gateway.existingSecret }}
      initContainers:
        - name: key # so that the container which clients reach never sees the cluster key
          {{- include "warmring.containerSettings" . | nindent 10 }}
          command:
            - sh
            - -c
            - umask 077 && warmring keygen --gateway >/etc/warmring/key/gateway.key
          env:
            - { name: WARMRING_KEY_FILE, value: /etc/warmring/cluster/cluster.key }
          volumeMounts:
            - { name: cluster-key, mountPath: /etc/warmring/cluster, readOnly: true }
            - { name: key, mountPath: /etc/warmring/key }
      {{- end }}
      containers:
        - name: gateway
          {{- include "warmring.containerSettings" . | nindent 10 }}
          command:
            - sh
            - -c
            - |
              case $POD_IP in *:*) export WARMRING_LISTEN=:: ;; esac
              exec warmring --gateway "$@"
            - warmring
          {{- with .Values.gateway.args }}
          args:
            {{- range . }}
            - {{ include "warmring.text" . | quote }}
            {{- end }}
          {{- end }}
          env:
            - { name: WARMRING_JOIN, value: {{ $name }}-peers }
            - { name: WARMRING_KEY_FILE, value: /etc/warmring/key/gateway.key }
            - { name: WARMRING_BUFFER_MEMORY, value: {{ quote $buffers }} }
            - { name: WARMRING_THREADS, value: {{ quote .Values.gateway.threads }} }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            {{- include "warmring.identity" . | nindent 12 }}
          ports:
            - { name: memcache, containerPort: 11211 }
            - { name: http, containerPort: 11213 }
          {{- include "warmring.health" . | nindent 10 }}
          resources:
            requests: { cpu: {{ quote .Values.gateway.cpu }}, memory: 32Mi }
            limits: { memory: {{ add $buffers 128 }}Mi }
          volumeMounts:
            - { name: key, mountPath: /etc/warmring/key, readOnly: true }
      volumes:
        {{- with .Values.gateway.existingSecret }}
        - name: key
          secret: { secretName: {{ quote . }}, defaultMode: 288 } # 0440
        {{- else }}
        - name: cluster-key
          secret: { secretName: {{ include "warmring.secret" . }}, defaultMode: 288 } # 0440
        - name: key
          emptyDir: { medium: Memory }
        {{- end }}
{{- end }}
