apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "millrace.selector" . | nindent 4 }}
spec:
  selector: {{- include "millrace.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 4340, targetPort: http}
    - {name: sql, port: 4341, targetPort: sql}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "millrace.selector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "millrace.selector" . | nindent 6 }}
{{- end }}
