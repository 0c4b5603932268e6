{{- $name := include "warmring.name" . }}
{{- $nodes := include "warmring.nodes" . }}
{{- $memory := include "warmring.megabytes" (list "memory" .Values.memory) }}
{{- $buffers := include "warmring.megabytes" (list "bufferMemory" .Values.bufferMemory) }}
{{- $limit := add $memory $buffers (max 256 (add 128 (div $memory 50))) }}
{{- $tier := 0 }}
{{- with .Values.volume.diskTier }}
{{- if not $.Values.volume.enabled }}{{ fail "volume.diskTier needs volume.enabled" }}{{ end }}
{{- $tier = include "warmring.megabytes" (list "volume.diskTier" .) | int }}
{{- $limit = add $limit 320 }}{{/* for its write buffers, and some page cache */}}
{{- end }}
{{- range .Values.args }}
{{- if regexMatch "^(-m|--memory-limit|--buffer-memory)" (toString .) }}
{{- fail (printf "args has %v: use memory and bufferMemory, which the pod's limit follows" .) }}
{{- end }}
{{- end }}
{{- /* Items are saved uncompressed, and memory may hold five times its size of them. */}}
{{- $disk := add 1024 (mul 5 $memory) $tier (div $tier 16) }}
{{- with .Values.volume.size }}
{{- $disk = include "warmring.megabytes" (list "volume.size" .) }}
{{- if le (int $disk) $tier }}{{ fail "volume.size must be larger than volume.diskTier" }}{{ end }}
{{- end }}
{{- $count := int .Values.nodes -}}
# How many new nodes must meet to found the cluster. It is here so that a change restarts no pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{ $nodes }}
data:
  expect: {{ max 1 (min $count 3) (add1 (div $count 2)) | quote }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{ $nodes }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ $nodes }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{ $nodes }}
spec:
  replicas: {{ $count }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel # the first pod cannot be ready before the others exist
  selector:
    matchLabels: {{ $nodes }}
  template:
    metadata:
      labels: {{ $nodes }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: 300 # a node hands its items over before it exits
      {{- include "warmring.podSettings" . | nindent 6 }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- if not .Values.shareHosts }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{ $nodes }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: {{ eq .Values.zones "required" | ternary "DoNotSchedule" "ScheduleAnyway" }}
          labelSelector:
            matchLabels: {{ $nodes }}
        {{- if .Values.shareHosts }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $nodes }}
        {{- end }}
      containers:
        - name: warmring
          {{- include "warmring.containerSettings" . | nindent 10 }}
          # Only pod 0 may found the cluster, so that no number of pods can found two.
          command:
            - sh
            - -c
            - |
              case $WARMRING_NAME in *-0) ;; *) unset WARMRING_EXPECT ;; esac
              case $WARMRING_ADVERTISE in *:*) export WARMRING_LISTEN=:: ;; esac
              exec warmring "$@"
            - warmring
          {{- with .Values.args }}
          args:
            {{- range . }}
            - {{ include "warmring.text" . | quote }}
            {{- end }}
          {{- end }}
          env:
            - { name: WARMRING_JOIN, value: {{ $name }}-peers }
            - { name: WARMRING_KEY_FILE, value: /etc/warmring/key/cluster.key }
            - { name: WARMRING_MEMORY_LIMIT, value: {{ quote $memory }} }
            - { name: WARMRING_BUFFER_MEMORY, value: {{ quote $buffers }} }
            - { name: WARMRING_THREADS, value: {{ quote .Values.threads }} }
            {{- if .Values.volume.enabled }}
            - { name: WARMRING_MEMORY_FILE, value: /var/lib/warmring/items }
            {{- end }}
            {{- if $tier }}
            - { name: WARMRING_EXTENDED, value: "ext_path=/var/lib/warmring/tier:{{ $tier }}m" }
            {{- end }}
            - name: WARMRING_EXPECT
              valueFrom:
                configMapKeyRef: { name: {{ $name }}, key: expect }
            - name: WARMRING_ADVERTISE
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            {{- include "warmring.identity" . | nindent 12 }}
          ports:
            - { name: memcache, containerPort: 11211 }
            - { name: peer, containerPort: 11212 }
            - { name: gossip, containerPort: 11212, protocol: UDP }
            - { name: http, containerPort: 11213 }
          startupProbe: # a node answers nothing while it loads its items, and a kill loses them
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 600
          {{- include "warmring.health" . | nindent 10 }}
          resources: # no CPU limit: a node that is throttled for long looks dead
            requests: { cpu: {{ quote .Values.cpu }}, memory: {{ $limit }}Mi }
            limits: { memory: {{ $limit }}Mi } # items, buffers and overhead
          volumeMounts:
            - { name: key, mountPath: /etc/warmring/key, readOnly: true }
            - { name: data, mountPath: /var/lib/warmring }
      volumes:
        - name: key
          secret: { secretName: {{ include "warmring.secret" . }}, defaultMode: 288 } # 0440
        {{- if not .Values.volume.enabled }}
        - name: data # a pod that returns empty replaces its predecessor of the same name
          emptyDir: {}
        {{- end }}
  {{- if .Values.volume.enabled }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.volume.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ $disk }}Mi }
  {{- end }}
