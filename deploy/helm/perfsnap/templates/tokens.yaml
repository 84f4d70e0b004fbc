{{- if and .Values.collector.enabled (not .Values.tokens.existingSecret) }}
{{- $name := include "perfsnap.name" . }}
# The collector's pod fills it with random tokens. Applying this again leaves them as they are.
apiVersion: v1
kind: Secret
metadata:
  {{- include "perfsnap.metadata" (list . "collector" "tokens") | nindent 2 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "perfsnap.metadata" (list . "collector" "tokens") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-tokens]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "perfsnap.metadata" (list . "collector" "tokens") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-tokens
subjects:
  - kind: ServiceAccount
    name: {{ $name }}-collector
    namespace: {{ quote .Release.Namespace }}
{{- end }}
