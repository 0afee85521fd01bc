{{- if .Values.web.enabled }}
{{- $name := print (include "tunefork.name" .) "-web" }}
{{- $settings := pick .Values.web "signIn" "signOutUrl" "impersonate" "pathPrefix" "cacheMegabytes" }}
{{- $_ := set $settings "namespaces" .Values.namespaces }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tunefork.labels" . | nindent 4 }}
spec:
  # Sessions and replayed studies are in the process's memory, so a second replica would share neither.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "tunefork.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: web
  template:
    metadata:
      labels: {{- include "tunefork.labels" . | nindent 8 }}
        app.kubernetes.io/component: web
      {{- with .Values.web.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "tunefork.podSettings" (list . .Values.web) | nindent 6 }}
      containers:
        - name: web
          {{- include "tunefork.containerSettings" . | nindent 10 }}
          command: [python, -m, tunefork.web.server]
          env:
            # The kubelet would read $(NAME) in it as a variable.
            - name: TUNEFORK_WEB_SETTINGS
              value: {{ toJson $settings | replace "$" "$$" | quote }}
            # numpy would otherwise start a thread for each of the node's cores.
            - {name: OMP_NUM_THREADS, value: "1"}
            # glibc would otherwise keep freed memory for each thread.
            - {name: MALLOC_ARENA_MAX, value: "2"}
            {{- if eq .Values.web.signIn "proxyHeaders" }}
            - name: TUNEFORK_PROXY_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.web.impersonate.secretName }}, key: password}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.web.resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tunefork.labels" . | nindent 4 }}
    app.kubernetes.io/component: web
spec:
  selector: {{- include "tunefork.selectorLabels" . | nindent 4 }}
    app.kubernetes.io/component: web
  ports:
    - {name: http, port: 80, targetPort: http}
{{- with .Values.web.ingress }}
{{- if .enabled }}
{{- $host := required "Set web.ingress.host to the name that users will open." .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "tunefork.labels" $ | nindent 4 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: {{ $.Values.web.pathPrefix | default "/" | quote }}
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: http}}}
{{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tunefork.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "tunefork.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: web
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 8080}], from: {{ toJson .Values.networkPolicy.webFrom }}}
{{- end }}
{{- end }}
