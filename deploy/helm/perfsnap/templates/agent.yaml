{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}

{{- /* Flags and Secrets of the destinations. */}}
{{- $flags := dict "kubernetes" true "host-root" "/host" "listen" ":7448" "allow-anonymous" true }}
{{- $secrets := list }}
{{- if .Values.collector.enabled }}
  {{- if .Values.backends.collector.url }}
    {{- fail "backends.collector.url needs collector.enabled=false: an agent has one collector" }}
  {{- end }}
  {{- $tls := .Values.collector.tlsSecret }}
  {{- $_ := set $flags "collector" (printf "http%s://%s:7447" (empty $tls | ternary "" "s") (include "perfsnap.collectorHost" .)) }}
  {{- $secrets = append $secrets (dict "flag" "token-file" "name" (include "perfsnap.tokens" .) "key" "upload") }}
  {{- $secrets = append $secrets (dict "flag" "ca-file" "name" $tls "key" "ca.crt") }}
{{- end }}
{{- range $name, $backend := .Values.backends }}
  {{- if $backend.url }}
    {{- $prefix := eq $name "collector" | ternary "" (print $name "-") }}
    {{- $_ := set $flags $name $backend.url }}
    {{- $secrets = append $secrets (dict "flag" (print $prefix "token-file") "name" $backend.tokenSecret "key" "token") }}
    {{- $secrets = append $secrets (dict "flag" (print $prefix "ca-file") "name" $backend.caSecret "key" "ca.crt") }}
  {{- end }}
{{- end }}
{{- $mounted := list }}
{{- range $secrets }}
  {{- if .name }}
    {{- $_ := set $flags .flag (print "/etc/perfsnap/secrets/" .flag) }}
    {{- $mounted = append $mounted . }}
  {{- end }}
{{- end }}

{{- /* Each kind of node is kept from those that come before it, so that a node has one agent. */}}
{{- $others := $agent.nodeExpressions }}
{{- range $kind := list "nvidia" "amd" "general" }}
{{- $gpu := get $.Values.gpu $kind | default dict }}
{{- if or $gpu.enabled (eq $kind "general") }}
{{- $expressions := $others }}
{{- if $gpu.enabled }}
  {{- $expressions = append $others (dict "key" $gpu.nodeLabel "operator" "In" "values" (list "true")) }}
  {{- $others = append $others (dict "key" $gpu.nodeLabel "operator" "NotIn" "values" (list "true")) }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "perfsnap.metadata" (list $ "agent" (eq $kind "general" | ternary "agent" (print "agent-" $kind))) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "perfsnap.selector" (list $ "agent") | nindent 6 }}
      perfsnap/nodes: {{ $kind }}
  minReadySeconds: {{ int $agent.minReadySeconds }}
  updateStrategy:
    type: {{ $agent.updateStrategy.type }}
    {{- if eq $agent.updateStrategy.type "RollingUpdate" }}
    rollingUpdate:
      maxUnavailable: {{ $agent.updateStrategy.maxUnavailable }}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "perfsnap.labels" (list $ "agent") | nindent 8 }}
        perfsnap/nodes: {{ $kind }}
        {{- with $agent.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- include "perfsnap.agentAnnotations" $ | indent 6 }}
    spec:
      serviceAccountName: {{ include "perfsnap.name" $ }}-agent
      hostPID: true
      {{- include "perfsnap.pod" $ | nindent 6 }}
      {{- include "perfsnap.present" (merge (pick $agent "nodeSelector" "tolerations" "priorityClassName") (pick $gpu "runtimeClassName")) | indent 6 }}
      {{- with $expressions }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- toYaml . | nindent 18 }}
      {{- end }}
      containers:
        - name: agent
          {{- include "perfsnap.image" (list $ "agent") | nindent 10 }}
          # The port gives anyone only health and metrics: snapshots need the socket.
          args:
            {{- include "perfsnap.flags" (mergeOverwrite (deepCopy $flags) (deepCopy $agent.settings) ($gpu.settings | default dict)) | indent 12 }}
          env:
            - name: PERFSNAP_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if eq $kind "nvidia" }}
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
            {{- end }}
            {{- with $agent.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - name: metrics
              containerPort: 7448
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 6
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- mergeOverwrite (deepCopy $agent.resources) ($gpu.resources | default dict) | toYaml | nindent 12 }}
          {{- include "perfsnap.agentSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/perfsnap/agent}
            - {name: recordings, mountPath: /dev/shm}
            - {name: socket, mountPath: /run/perfsnap}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: log-links, mountPath: /host/var/log/containers, readOnly: true}
            {{- if $mounted }}
            - {name: secrets, mountPath: /etc/perfsnap/secrets, readOnly: true}
            {{- end }}
            {{- if $gpu.rocmPath }}
            - {name: rocm, mountPath: /opt/rocm, readOnly: true}
            {{- end }}
            {{- with $agent.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: state
          hostPath: {path: {{ quote $agent.stateDir }}, type: DirectoryOrCreate}
        {{- include "perfsnap.recordings" $ | nindent 8 }}
        - name: socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: log-links
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        {{- with $mounted }}
        - name: secrets
          projected:
            defaultMode: 256 # 0400
            sources:
              {{- range . }}
              - secret:
                  name: {{ quote .name }}
                  items:
                    - {key: {{ .key }}, path: {{ .flag }}}
              {{- end }}
        {{- end }}
        {{- with $gpu.rocmPath }}
        - name: rocm
          hostPath: {path: {{ quote . }}, type: Directory}
        {{- end }}
        {{- with $agent.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
