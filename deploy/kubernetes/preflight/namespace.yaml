apiVersion: v1
kind: Namespace
metadata:
  name: perfsnap
  labels:
    # The lower levels refuse hostPID, hostPath and the agent's capabilities.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
