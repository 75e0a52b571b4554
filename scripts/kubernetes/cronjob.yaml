# A daily job that starts at most once, however many pods Kubernetes makes for it, and needs no
# agent on its node. See docs/kubernetes.md.
# It needs the Secret report-key in its namespace, with client.key from `ralock keygen --client`.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
spec:
  schedule: "0 3 * * *"
  # The container's own zone, in which --once-per counts days.
  timeZone: Etc/UTC
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: report
              # Your own image, with: COPY --from=ralock /usr/bin/ralock /usr/bin/
              image: report
              command:
                - ralock
                - run
                - --server=ralock.ralock.svc
                - --key-file=/etc/ralock/client.key
                - --timeout=10m
                - --once-per=1d
                - report
                - --
                - /usr/local/bin/report
              resources:
                requests: {cpu: 100m, memory: 64Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: key, mountPath: /etc/ralock, readOnly: true}
          volumes:
            - name: key
              secret: {secretName: report-key, defaultMode: 0440}
