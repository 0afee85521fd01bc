{{- if .Values.web.enabled }}
{{- $name := print (include "tunefork.name" .) "-web" }}
{{- $clusterName := print (include "tunefork.clusterName" .) "-web" }}
{{- $impersonate := .Values.web.impersonate }}
# The page reads and changes Studies only with its users' own rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tunefork.labels" . | nindent 4 }}
{{- if not .Values.namespaces }}
{{- include "tunefork.grant" (list . "" $clusterName $name "tunefork.webRules") }}
{{- end }}
{{- if eq .Values.web.signIn "proxyHeaders" }}
{{- if not (and $impersonate.secretName (or $impersonate.users $impersonate.groups)) }}
{{- fail "web.signIn=proxyHeaders needs web.impersonate.secretName, and at least one of its users or groups." }}
{{- end }}
{{- include "tunefork.grant" (list . "" (print $clusterName "-impersonate") $name "tunefork.impersonationRules") }}
{{- else if or $impersonate.users $impersonate.groups }}
{{- fail "web.impersonate has no effect unless web.signIn is proxyHeaders." }}
{{- end }}
{{- end }}

{{- define "tunefork.webRules" }}
  # A user may have rights in a few namespaces, and none to find out which.
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
{{- end }}

{{/* A rule with no resourceNames would allow every name. */}}
{{- define "tunefork.impersonationRules" }}
  - apiGroups: [""]
    resources: [users]
    resourceNames: {{ append .Values.web.impersonate.users "tunefork:group-member" | toJson }}
    verbs: [impersonate]
  {{- with .Values.web.impersonate.groups }}
  - {apiGroups: [""], resources: [groups], resourceNames: {{ toJson . }}, verbs: [impersonate]}
  {{- end }}
  # It puts the user's own name in the audit log, and gives no right.
  - {apiGroups: [authentication.k8s.io], resources: [userextras/tunefork.dev/user], verbs: [impersonate]}
{{- end }}
