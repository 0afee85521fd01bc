{{/* A valid Service name from any release name, short enough for a StatefulSet once "-redis" is added. */}}
{{- define "tunefork.name" -}}
{{- $prefix := ternary "" "tunefork-" (hasPrefix "tunefork" .Release.Name) -}}
{{- print $prefix .Release.Name | replace "." "-" | trunc 46 | trimAll "-" -}}
{{- end }}

{{- define "tunefork.secretName" -}}
{{- .Values.existingSecret | default (include "tunefork.name" .) | quote -}}
{{- end }}

{{- define "tunefork.image" -}}
{{- $repository := required "Set image.repository to an image built from the Dockerfile." .Values.image.repository -}}
{{- $digest := ternary "" (print "@" .Values.image.digest) (empty .Values.image.digest) -}}
{{- printf "%s:%v%s" $repository (.Values.image.tag | default .Chart.AppVersion) $digest -}}
{{- end }}

{{/* The name of a cluster-scoped object. Namespaced releases may share a name, so the release's namespace is added. */}}
{{- define "tunefork.clusterName" -}}
{{- include "tunefork.name" . }}{{ if .Values.namespaces }}-{{ .Release.Namespace }}{{ end -}}
{{- end }}

{{/* Selects the namespaces that are served. */}}
{{- define "tunefork.namespaceSelector" -}}
{{- if .Values.namespaces -}}
{matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.namespaces }}}]}
{{- else -}}
{}
{{- end }}
{{- end }}

{{/* GKE shows in its API groups, and in its version where Helm keeps the suffix. */}}
{{- define "tunefork.isGke" -}}
{{- regexMatch "-gke|\\.gke\\.io/" (print .Capabilities.KubeVersion.Version .Capabilities.APIVersions) -}}
{{- end }}

{{- define "tunefork.selectorLabels" -}}
app.kubernetes.io/name: tunefork
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tunefork.labels" -}}
{{ include "tunefork.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The settings that all Pods share. Takes the root context and the component's values. */}}
{{- define "tunefork.podSettings" -}}
{{- $root := index . 0 -}}
{{- $component := index . 1 -}}
enableServiceLinks: false
securityContext: {{ toJson $root.Values.podSecurityContext }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "affinity" }}
{{- with get $component $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
# The Pod leaves a dead node at once, not after five minutes. Kubernetes uses the first toleration that matches.
tolerations:
  {{- range $component.tolerations }}
  - {{ toJson . }}
  {{- end }}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
# With a grace period, a Pod on a dead node stays Terminating for ever, which blocks its successor and holds its volume.
# Each of the chart's Pods can be stopped at any moment.
terminationGracePeriodSeconds: 0
{{- end }}

{{- define "tunefork.containerSettings" -}}
image: {{ include "tunefork.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
A role and its binding. Takes the root context, the namespace (empty for all), the role's name, the service account's,
the template that gives the rules, and any annotations.
*/}}
{{- define "tunefork.grant" }}
{{- $root := index . 0 }}
{{- $kind := ternary "ClusterRole" "Role" (empty (index . 1)) }}
{{- $metadata := dict "name" (index . 2) "labels" (include "tunefork.labels" $root | fromYaml) }}
{{- with index . 1 }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- range slice . 5 }}{{ $_ := set $metadata "annotations" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include (index . 4) $root }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 3 }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}
