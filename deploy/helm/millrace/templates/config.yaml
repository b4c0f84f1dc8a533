{{- if .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "millrace.selector" . | nindent 4 }}
data:
  millrace.yaml: {{ .Values.config | quote }}
{{- end }}
