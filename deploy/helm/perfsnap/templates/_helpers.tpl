{{/* The start of every name. It leaves room for the longest ending within 63 characters. */}}
{{- define "perfsnap.name" -}}
{{- $name := .Release.Name }}
{{- if not (contains "perfsnap" $name) }}{{ $name = printf "%s-perfsnap" $name }}{{ end }}
{{- $name | replace "." "-" | trunc 42 | trimSuffix "-" }}
{{- end }}

{{- define "perfsnap.tokens" -}}
{{ .Values.tokens.existingSecret | default (printf "%s-tokens" (include "perfsnap.name" .)) }}
{{- end }}

{{- define "perfsnap.collectorHost" -}}
{{ include "perfsnap.name" . }}-collector.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The next three take a list of the root and a part, such as "agent". */}}
{{- define "perfsnap.selector" -}}
app.kubernetes.io/name: perfsnap-{{ index . 1 }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- end }}

{{- define "perfsnap.labels" -}}
{{ include "perfsnap.selector" . }}
app.kubernetes.io/part-of: perfsnap
{{- end }}

{{- define "perfsnap.image" -}}
{{- $root := first . }}
{{- $part := index . 1 }}
{{- $image := $root.Values.image }}
{{- $name := list (trimSuffix "/" $image.registry) (print "perfsnap-" $part) | compact | join "/" }}
{{- $usual := printf "%s:%s" $name ($image.tag | default $root.Chart.AppVersion) -}}
image: {{ (get $root.Values $part).image | default $usual | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* Takes a list of the root, a part, and the end of the name. */}}
{{- define "perfsnap.metadata" -}}
name: {{ include "perfsnap.name" (first .) }}-{{ index . 2 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "perfsnap.labels" . | nindent 2 }}
{{- end }}

{{/* What every pod's spec has. A Service's variables would look like settings. */}}
{{- define "perfsnap.pod" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A map of settings as arguments. Kubernetes would expand a $ that is not doubled. */}}
{{- define "perfsnap.flags" -}}
{{- range $name, $given := . }}
{{- range $value := kindIs "slice" $given | ternary $given (list $given) }}
{{- if not (kindIs "invalid" $value) }}
{{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
- {{ printf "--%s=%s" $name $text | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Those fields of a map that are not empty. */}}
{{- define "perfsnap.present" -}}
{{- range $name, $value := . }}
{{- if $value }}
{{ dict $name $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}
