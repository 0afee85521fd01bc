{{- $name := printf "%s-test" (include "tunefork.name" .) -}}
{{- $where := first .Values.namespaces | default .Release.Namespace -}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tunefork.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
{{- include "tunefork.grant" (list . $where $name $name "tunefork.testRules" $hook) }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tunefork.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  # It stays until the next test, so that its log can be read.
  annotations: {helm.sh/hook: test, helm.sh/hook-weight: "1"}
spec:
  restartPolicy: Never
  serviceAccountName: {{ $name }}
  {{- include "tunefork.podSettings" (list . .Values.operator) | nindent 2 }}
  containers:
    - name: test
      {{- include "tunefork.containerSettings" . | nindent 6 }}
      command: [python, -m, tunefork.operator.hooks.self_test]
      args: {{ toJson (list $where (include "tunefork.image" .) .Values.image.pullPolicy) }}
      resources:
        requests: {cpu: 10m, memory: 128Mi}
        limits: {cpu: "1", memory: 256Mi}

{{- define "tunefork.testRules" }}
  - {apiGroups: [tunefork.dev], resources: [studies], verbs: [get, create, delete]}
  # The admission policy requires this of a Study's author.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
{{- end }}
