# Written by `make manifests`, from deploy/helm/perfsnap/templates/agent.yaml.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: perfsnap-agent
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-agent
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: perfsnap-agent
      app.kubernetes.io/instance: "perfsnap"
      perfsnap/nodes: general
  minReadySeconds: 30
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: perfsnap-agent
        app.kubernetes.io/instance: "perfsnap"
        app.kubernetes.io/part-of: perfsnap
        perfsnap/nodes: general
    spec:
      serviceAccountName: perfsnap-agent
      hostPID: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      - key: amd.com/gpu
        operator: Exists
      containers:
        - name: agent
          image: "perfsnap-agent:0.1.0"
          imagePullPolicy: IfNotPresent
          # The port gives anyone only health and metrics: snapshots need the socket.
          args:
            - "--allow-anonymous=true"
            - "--collector=http://perfsnap-collector.perfsnap.svc:7447"
            - "--host-root=/host"
            - "--kubernetes=true"
            - "--listen=:7448"
            - "--token-file=/etc/perfsnap/secrets/token-file"
          env:
            - name: PERFSNAP_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 7448
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 6
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 6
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
            - {name: state, mountPath: /var/lib/perfsnap/agent}
            - {name: recordings, mountPath: /dev/shm}
            - {name: socket, mountPath: /run/perfsnap}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: log-links, mountPath: /host/var/log/containers, readOnly: true}
            - {name: secrets, mountPath: /etc/perfsnap/secrets, readOnly: true}
      volumes:
        - name: state
          hostPath: {path: "/var/lib/perfsnap/agent", type: DirectoryOrCreate}
        - name: recordings
          emptyDir:
            medium: Memory
            sizeLimit: 256Mi
        - name: socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: log-links
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        - name: secrets
          projected:
            defaultMode: 256 # 0400
            sources:
              - secret:
                  name: "perfsnap-tokens"
                  items:
                    - {key: upload, path: token-file}
