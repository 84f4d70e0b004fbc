{{- if .Values.preflight.enabled }}
{{- range $number, $node := .Values.preflight.nodes | default (list "") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "perfsnap.metadata" (list $ "preflight" (empty $node | ternary "preflight" (print "preflight-" $number))) | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 300
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- include "perfsnap.labels" (list $ "preflight") | nindent 8 }}
      {{- include "perfsnap.agentAnnotations" $ | indent 6 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      hostPID: true
      {{- include "perfsnap.pod" $ | nindent 6 }}
      {{- include "perfsnap.present" (pick $.Values.agent "tolerations") | indent 6 }}
      {{- if $node }}
      nodeName: {{ quote $node }}
      {{- else }}
      {{- include "perfsnap.present" (pick $.Values.agent "nodeSelector") | indent 6 }}
      {{- with $.Values.agent.nodeExpressions }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- toYaml . | nindent 18 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          {{- include "perfsnap.image" (list $ "agent") | nindent 10 }}
          command: [perfsnap, doctor{{ if $.Values.preflight.strict }}, --strict{{ end }}]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml $.Values.agent.resources | nindent 12 }}
          {{- include "perfsnap.agentSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: recordings, mountPath: /dev/shm}
      volumes:
        {{- include "perfsnap.recordings" $ | nindent 8 }}
{{- end }}
{{- end }}
