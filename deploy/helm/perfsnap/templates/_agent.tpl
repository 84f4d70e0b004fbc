{{/* What the agent shares with the preflight Job. */}}

{{/* The default AppArmor profile hides the host's processes. Its field is new in 1.30. */}}
{{- define "perfsnap.agentAnnotations" -}}
{{- $annotations := deepCopy .Values.agent.podAnnotations }}
{{- if semverCompare "< 1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/agent" "unconfined" }}
{{- end }}
{{- include "perfsnap.present" (dict "annotations" $annotations) }}
{{- end }}

{{- define "perfsnap.agentSecurity" -}}
securityContext:
  # Added capabilities take effect only for root.
  runAsUser: 0
  runAsGroup: 0
  privileged: false
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    add: [{{ join ", " .Values.agent.capabilities }}]
  seccompProfile:
    {{- toYaml .Values.agent.seccompProfile | nindent 4 }}
  seLinuxOptions:
    type: spc_t
  {{- if semverCompare ">= 1.30.0-0" .Capabilities.KubeVersion.Version }}
  appArmorProfile:
    type: Unconfined
  {{- end }}
{{- end }}

{{- define "perfsnap.recordings" -}}
- name: recordings
  emptyDir:
    medium: Memory
    sizeLimit: {{ .Values.agent.recordingSize }}
{{- end }}
