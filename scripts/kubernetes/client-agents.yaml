# A client agent on every node, which serves /run/ralock/ralock.sock there to root and
# to the group 65532. See docs/kubernetes.md.
# They need the Secret client-key, with client.key from `ralock keygen --client`.
apiVersion: v1
kind: Namespace
metadata:
  name: ralock-clients
  labels:
    # No stricter level allows a hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ralock-client
  namespace: ralock-clients
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ralock-client
  updateStrategy:
    # No surge: only one agent can have the socket.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ralock-client
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      securityContext:
        # The kubelet makes the directory for root alone, and applies no fsGroup to it.
        # This root has no capabilities.
        runAsUser: 0
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ralock
          image: ralock
          args:
            - agent
            - --role=client
            - --name=$(NODE_NAME)
            - --join=ralock.ralock.svc
            - --key-file=/etc/ralock/client.key
            - --socket-group=65532
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          # This stops an update at the first node whose agent reaches no member.
          readinessProbe:
            exec:
              command: [ralock, status]
            periodSeconds: 5
            timeoutSeconds: 6
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 640Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/ralock}
            - {name: key, mountPath: /etc/ralock, readOnly: true}
      volumes:
        - name: socket
          hostPath: {path: /run/ralock, type: DirectoryOrCreate}
        - name: key
          secret: {secretName: client-key, defaultMode: 0400}
