# Three nodes behind the address warmring:11211. First make their key, and set `image` below:
#
#   docker run --rm warmring keygen |
#     kubectl create secret generic warmring --from-file=cluster.key=/dev/stdin
#   kubectl apply -f deploy/kubernetes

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
# For --join. No node is ready until the nodes have met, so this lists the unready too.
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
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warmring
  labels: { app.kubernetes.io/name: warmring }
spec:
  replicas: 3 # keep WARMRING_EXPECT above half of this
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
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: warmring }
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: warmring }
      containers:
        - name: warmring
          image: registry.example/warmring:0.2.0
          env:
            - { name: WARMRING_JOIN, value: warmring-peers }
            - { name: WARMRING_EXPECT, value: "3" }
            - { name: WARMRING_KEY_FILE, value: /etc/warmring/key/cluster.key }
            - { name: WARMRING_MEMORY_LIMIT, value: "1024" }
            - { name: WARMRING_THREADS, value: "2" }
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
            requests: { cpu: 500m, memory: 1536Mi }
            limits: { memory: 1536Mi } # items, 256 MB of client buffers, and overhead
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: key, mountPath: /etc/warmring/key, readOnly: true }
            - { name: data, mountPath: /var/lib/warmring }
      volumes:
        - name: key
          secret: { secretName: warmring, defaultMode: 0440 }
        - name: data # a pod that returns empty replaces its predecessor of the same name
          emptyDir: {}
