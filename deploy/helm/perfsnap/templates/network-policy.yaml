{{- if .Values.networkPolicy.enabled }}
{{- $scrapers := .Values.serviceMonitor.enabled | ternary .Values.networkPolicy.scrapers list }}
{{- if .Values.agent.enabled }}
# The kubelet's probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "perfsnap.metadata" (list . "agent" "agent") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "perfsnap.selector" (list . "agent") | nindent 6 }}
  policyTypes: [Ingress]
  {{- with $scrapers }}
  ingress:
    - ports:
        - port: 7448
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
{{- if .Values.collector.enabled }}
---
# Nor does `kubectl port-forward` need one.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "perfsnap.metadata" (list . "collector" "collector") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "perfsnap.selector" (list . "collector") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 7447
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: perfsnap-agent
        {{- with concat .Values.networkPolicy.collectorClients $scrapers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
