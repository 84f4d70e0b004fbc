{{- if .Values.agent.enabled }}
{{- $account := printf "%s-agent" (include "perfsnap.name" .) }}
{{- $role := eq .Release.Namespace "perfsnap" | ternary $account (print .Release.Namespace "-" $account) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "perfsnap.metadata" (list . "agent" "agent") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels:
    {{- include "perfsnap.labels" (list . "agent") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels:
    {{- include "perfsnap.labels" (list . "agent") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
