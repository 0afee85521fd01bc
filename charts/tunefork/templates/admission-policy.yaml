{{- if .Values.admissionPolicy.enabled }}
{{- $name := printf "%s-study-authors" (include "tunefork.clusterName" .) }}
# The operator creates Pods on a Study's behalf, so writing one must not grant more than its author has.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "tunefork.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {{ include "tunefork.namespaceSelector" . }}
    resourceRules:
      - {apiGroups: [tunefork.dev], apiVersions: ["*"], resources: [studies], operations: [CREATE, UPDATE]}
  validations:
    - expression: >-
        (request.operation == 'UPDATE' && object.spec == oldObject.spec) ||
        authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: A Study runs Pods, so creating one or changing its spec needs permission to create Pods in its namespace.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "tunefork.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
