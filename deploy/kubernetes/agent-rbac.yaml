# Written by `make manifests`, from deploy/helm/perfsnap/templates/agent-rbac.yaml.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: perfsnap-agent
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-agent
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: perfsnap-agent
  labels:
    app.kubernetes.io/name: perfsnap-agent
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: perfsnap-agent
  labels:
    app.kubernetes.io/name: perfsnap-agent
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: perfsnap-agent
subjects:
  - kind: ServiceAccount
    name: perfsnap-agent
    namespace: "perfsnap"
