{{- $name := include "tunefork.name" . -}}
{{- $monitoring := .Values.monitoring -}}
{{- $labels := include "tunefork.labels" . | fromYaml -}}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.serviceMonitor.labels $labels | toJson }}
spec:
  # The alert rules know the job as tunefork, whatever the release's name.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "tunefork.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: operator
  endpoints:
    # A metric's namespace is the team's, which Prometheus would otherwise replace with the operator's.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if $monitoring.alertRules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.alertRules.labels $labels | toJson }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.dashboard.labels $labels | toJson }}
data:
  tunefork.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
