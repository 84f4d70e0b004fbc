apiVersion: v1
kind: ServiceAccount
metadata:
  name: perfsnap-agent
  namespace: perfsnap
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: perfsnap-agent
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: perfsnap-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: perfsnap-agent
subjects:
  - kind: ServiceAccount
    name: perfsnap-agent
    namespace: perfsnap
