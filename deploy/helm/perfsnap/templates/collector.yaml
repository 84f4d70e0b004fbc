{{- define "perfsnap.collectorSecurity" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- if .Values.collector.enabled }}
{{- $collector := .Values.collector }}
{{- $clickhouse := $collector.clickhouse }}
{{- $name := printf "%s-collector" (include "perfsnap.name" .) }}
{{- $claim := and $collector.storage.persistent (not $clickhouse.url) }}
{{- $scheme := empty $collector.tlsSecret | ternary "HTTP" "HTTPS" }}
{{- if and (gt (int $collector.replicas) 1) (not $clickhouse.url) }}
  {{- fail "more than one of collector.replicas needs collector.clickhouse.url" }}
{{- end }}

{{- $flags := dict "listen" ":7447" "data" "/var/lib/perfsnap-collector/data" }}
{{- range list "upload" "read" "trigger" }}
  {{- $_ := set $flags (print . "-token-file") (print "/etc/perfsnap/tokens/" .) }}
{{- end }}
{{- if $collector.tlsSecret }}
  {{- $_ := merge $flags (dict "tls-cert-file" "/etc/perfsnap/tls/tls.crt" "tls-key-file" "/etc/perfsnap/tls/tls.key") }}
{{- end }}
{{- if $clickhouse.url }}
  {{- $_ := set $flags "clickhouse" $clickhouse.url }}
  {{- with $clickhouse.user }}{{ $_ := set $flags "clickhouse-user" . }}{{ end }}
  {{- if $clickhouse.passwordSecret }}
    {{- $_ := set $flags "clickhouse-password-file" "/etc/perfsnap/clickhouse/password" }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "perfsnap.metadata" (list . "collector" "collector") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  {{- include "perfsnap.metadata" (list . "collector" "collector") | nindent 2 }}
  {{- include "perfsnap.present" (pick $collector.service "annotations") | indent 2 }}
spec:
  type: {{ $collector.service.type }}
  selector:
    {{- include "perfsnap.selector" (list . "collector") | nindent 4 }}
  ports:
    - name: {{ lower $scheme }}
      port: 7447
      targetPort: api
{{- if and $claim (not $collector.storage.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "perfsnap.metadata" (list . "collector" "collector") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $collector.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $collector.storage.size }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "perfsnap.metadata" (list . "collector" "collector") | nindent 2 }}
spec:
  replicas: {{ int $collector.replicas }}
  strategy:
    {{- if $clickhouse.url }}
    type: RollingUpdate
    {{- else }}
    # Two cannot share the database. The agents spool meanwhile.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "perfsnap.selector" (list . "collector") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "perfsnap.labels" (list . "collector") | nindent 8 }}
        {{- with $collector.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- include "perfsnap.present" (dict "annotations" $collector.podAnnotations) | indent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      {{- include "perfsnap.pod" . | nindent 6 }}
      {{- include "perfsnap.present" (pick $collector "nodeSelector" "tolerations" "affinity" "priorityClassName") | indent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      {{- if not .Values.tokens.existingSecret }}
      initContainers:
        - name: tokens
          {{- include "perfsnap.image" (list . "collector") | nindent 10 }}
          command: [perfsnap-fill-secret]
          args:
            - --secret={{ include "perfsnap.tokens" . }}
            - --mounted=/etc/perfsnap/tokens
            - --credentials=/etc/perfsnap/api
            - upload
            - read
            - trigger
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          {{- include "perfsnap.collectorSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: tokens, mountPath: /etc/perfsnap/tokens, readOnly: true}
            - {name: api, mountPath: /etc/perfsnap/api, readOnly: true}
      {{- end }}
      containers:
        - name: collector
          {{- include "perfsnap.image" (list . "collector") | nindent 10 }}
          args:
            {{- include "perfsnap.flags" (mergeOverwrite $flags $collector.settings) | indent 12 }}
          {{- include "perfsnap.present" (pick $collector "env") | indent 10 }}
          ports:
            - name: api
              containerPort: 7447
          # A migration of the database may take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources:
            {{- toYaml $collector.resources | nindent 12 }}
          {{- include "perfsnap.collectorSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/perfsnap-collector}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/perfsnap/tokens, readOnly: true}
            {{- if $collector.tlsSecret }}
            - {name: tls, mountPath: /etc/perfsnap/tls, readOnly: true}
            {{- end }}
            {{- if and $clickhouse.url $clickhouse.passwordSecret }}
            - {name: clickhouse, mountPath: /etc/perfsnap/clickhouse, readOnly: true}
            {{- end }}
            {{- with $collector.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: data
          {{- if $claim }}
          persistentVolumeClaim:
            claimName: {{ $collector.storage.existingClaim | default $name | quote }}
          {{- else }}
          emptyDir:
            sizeLimit: {{ $collector.storage.size }}
          {{- end }}
        # For SQLite's temporary files.
        - name: tmp
          emptyDir: {}
        - name: tokens
          secret:
            secretName: {{ include "perfsnap.tokens" . | quote }}
            defaultMode: 288 # 0440
        {{- if not .Values.tokens.existingSecret }}
        # The service account's token, which only the init container gets.
        - name: api
          projected:
            defaultMode: 288
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - {key: ca.crt, path: ca.crt}
              - downwardAPI:
                  items:
                    - path: namespace
                      fieldRef: {fieldPath: metadata.namespace}
        {{- end }}
        {{- with $collector.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- if and $clickhouse.url $clickhouse.passwordSecret }}
        - name: clickhouse
          secret: {secretName: {{ quote $clickhouse.passwordSecret }}, defaultMode: 288}
        {{- end }}
        {{- with $collector.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
