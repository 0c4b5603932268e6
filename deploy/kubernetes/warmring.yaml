# Three nodes behind the address warmring:11211. First make their key, and set `image` below:
#
#   docker run --rm warmring keygen |
#     kubectl create secret generic warmring --from-file=cluster.key=/dev/stdin
#   kubectl apply -f deploy/kubernetes
#
# deploy/render-kubernetes makes this file from the chart in deploy/helm.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: warmring
  labels: { app.kubernetes.io/name: warmring }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: warmring }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 11211 }]
    - ports: [{ port: 11212 }, { port: 11212, protocol: UDP }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: warmring }
    - ports: [{ port: 11213 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warmring
  labels: { app.kubernetes.io/name: warmring }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: warmring }
---
# How many new nodes must meet to found the cluster. It is here so that a change restarts no pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: warmring
  labels: { app.kubernetes.io/name: warmring }
data:
  expect: "3"
---
# For clients: only nodes that are ready.
apiVersion: v1
kind: Service
metadata:
  name: warmring
  labels: { app.kubernetes.io/name: warmring }
spec:
  selector: { app.kubernetes.io/name: warmring }
  ports:
    - { name: memcache, port: 11211, targetPort: memcache }
    - { name: http, port: 11213, targetPort: http }
---
# For --join and for Prometheus. No node is ready until they have met, so it lists the unready too.
apiVersion: v1
kind: Service
metadata:
  name: warmring-peers
  labels: { app.kubernetes.io/name: warmring }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: warmring }
  ports:
    - { name: peer, port: 11212, targetPort: peer }
    - { name: gossip, port: 11212, targetPort: gossip, protocol: UDP }
    - { name: metrics, port: 11213, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warmring
  labels: { app.kubernetes.io/name: warmring }
spec:
  replicas: 3
  serviceName: warmring-peers
  podManagementPolicy: Parallel # the first pod cannot be ready before the others exist
  selector:
    matchLabels: { app.kubernetes.io/name: warmring }
  template:
    metadata:
      labels: { app.kubernetes.io/name: warmring }
    spec:
      terminationGracePeriodSeconds: 300 # a node hands its items over before it exits
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 11211
        runAsGroup: 11211
        fsGroup: 11211
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: warmring }
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: warmring }
      containers:
        - name: warmring
          image: registry.example/warmring:0.2.0
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Only pod 0 may found the cluster, so that no number of pods can found two.
          command:
            - sh
            - -c
            - |
              case $WARMRING_NAME in *-0) ;; *) unset WARMRING_EXPECT ;; esac
              case $WARMRING_ADVERTISE in *:*) export WARMRING_LISTEN=:: ;; esac
              exec warmring "$@"
            - warmring
          env:
            - { name: WARMRING_JOIN, value: warmring-peers }
            - { name: WARMRING_KEY_FILE, value: /etc/warmring/key/cluster.key }
            - { name: WARMRING_MEMORY_LIMIT, value: "1024" }
            - { name: WARMRING_BUFFER_MEMORY, value: "256" }
            - { name: WARMRING_THREADS, value: "2" }
            - name: WARMRING_EXPECT
              valueFrom:
                configMapKeyRef: { name: warmring, key: expect }
            - name: WARMRING_ADVERTISE
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: WARMRING_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: WARMRING_ZONE # empty unless Kubernetes copies this label from node to pod
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['topology.kubernetes.io/zone']" }
          ports:
            - { name: memcache, containerPort: 11211 }
            - { name: peer, containerPort: 11212 }
            - { name: gossip, containerPort: 11212, protocol: UDP }
            - { name: http, containerPort: 11213 }
          startupProbe: # a node answers nothing while it loads its items, and a kill loses them
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 600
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
          resources: # no CPU limit: a node that is throttled for long looks dead
            requests: { cpu: "500m", memory: 1536Mi }
            limits: { memory: 1536Mi } # items, buffers and overhead
          volumeMounts:
            - { name: key, mountPath: /etc/warmring/key, readOnly: true }
            - { name: data, mountPath: /var/lib/warmring }
      volumes:
        - name: key
          secret: { secretName: warmring, defaultMode: 288 } # 0440
        - name: data # a pod that returns empty replaces its predecessor of the same name
          emptyDir: {}
