# Three members that found their cluster themselves. See docs/kubernetes.md.
# They need the Secret cluster-key, with cluster.key from `ralock keygen`.
apiVersion: v1
kind: Namespace
metadata:
  name: ralock
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Service
metadata:
  name: ralock
  namespace: ralock
spec:
  # Members and clients each choose among the pods' own addresses.
  clusterIP: None
  # No member is ready until it has found the others.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ralock
  ports:
    - {name: ralock, port: 7946}
    - {name: gossip, port: 7946, protocol: UDP}
    - {name: http, port: 7947}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ralock
  namespace: ralock
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ralock
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ralock
  namespace: ralock
spec:
  serviceName: ralock
  # As many as --bootstrap-expect, until the cluster exists.
  replicas: 3
  podManagementPolicy: Parallel
  # An update lets DNS caches learn one member's new address before it stops the next.
  minReadySeconds: 30
  selector:
    matchLabels:
      app.kubernetes.io/name: ralock
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ralock
    spec:
      automountServiceAccountToken: false
      # The drain timeout, two leases, and 30 s to hand over.
      terminationGracePeriodSeconds: 150
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          # Two members on one node would fail together. Remove this to try it on fewer than three.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: ralock
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ralock
      containers:
        - name: ralock
          image: ralock
          args:
            - agent
            - --bind=$(POD_IP)
            - --join=ralock.ralock.svc
            - --bootstrap-expect=3
            # Holders ride out 20 s, which is time to replace a pod.
            - --lease=30s
            - --key-file=/etc/ralock/cluster.key
            - --http=:7947
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: ralock, containerPort: 7946}
            - {name: gossip, containerPort: 7946, protocol: UDP}
            - {name: http, containerPort: 7947}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # Not /healthz, which also fails while a sound agent waits for the others.
          livenessProbe:
            httpGet: {path: /metrics, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            # No limit on CPU: a member that is throttled gets suspended.
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 640Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/ralock}
            - {name: socket, mountPath: /run/ralock}
            - {name: key, mountPath: /etc/ralock, readOnly: true}
      volumes:
        - name: socket
          emptyDir: {}
        - name: key
          secret: {secretName: cluster-key, defaultMode: 0440}
  # Never restore or clone these from a snapshot: each holds a vote.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
