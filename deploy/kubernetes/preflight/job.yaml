# Written by `make manifests`, from deploy/helm/perfsnap/templates/preflight.yaml.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: perfsnap-preflight
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-preflight
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 300
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: perfsnap-preflight
        app.kubernetes.io/instance: "perfsnap"
        app.kubernetes.io/part-of: perfsnap
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      hostPID: true
      enableServiceLinks: false
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      - key: amd.com/gpu
        operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: agent
          image: "perfsnap-agent:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [perfsnap, doctor, --strict]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 160Mi
          securityContext:
            # Added capabilities take effect only for root.
            runAsUser: 0
            runAsGroup: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [PERFMON, BPF, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, CHECKPOINT_RESTORE, IPC_LOCK]
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - {name: recordings, mountPath: /dev/shm}
      volumes:
        - name: recordings
          emptyDir:
            medium: Memory
            sizeLimit: 256Mi
