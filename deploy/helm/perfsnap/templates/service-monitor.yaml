{{- if .Values.serviceMonitor.enabled }}
{{- if .Values.agent.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "perfsnap.metadata" (list . "agent" "agent") | nindent 2 }}
spec:
  clusterIP: None
  # An agent that is not recording has the most to tell.
  publishNotReadyAddresses: true
  selector:
    {{- include "perfsnap.selector" (list . "agent") | nindent 4 }}
  ports:
    - name: metrics
      port: 7448
{{- end }}
{{- range $part := list "agent" "collector" }}
{{- if (get $.Values $part).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "perfsnap.metadata" (list $ $part $part) | nindent 2 }}
    {{- with $.Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "perfsnap.selector" (list $ $part) | nindent 6 }}
  endpoints:
    - interval: {{ $.Values.serviceMonitor.interval }}
      {{- if eq $part "agent" }}
      port: metrics
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
      {{- else }}
      authorization:
        credentials: {name: {{ include "perfsnap.tokens" $ | quote }}, key: read}
      {{- with $.Values.collector.tlsSecret }}
      port: https
      scheme: https
      tlsConfig:
        serverName: {{ include "perfsnap.collectorHost" $ }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- else }}
      port: http
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
