# Written by `make manifests`, from deploy/helm/perfsnap/templates/tokens.yaml.
---
# The collector's pod fills it with random tokens. Applying this again leaves them as they are.
apiVersion: v1
kind: Secret
metadata:
  name: perfsnap-tokens
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: perfsnap-tokens
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [perfsnap-tokens]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: perfsnap-tokens
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: perfsnap-tokens
subjects:
  - kind: ServiceAccount
    name: perfsnap-collector
    namespace: "perfsnap"
