{{- if and (gt (int .Values.replicas) 1) (not .Values.logStore) }}
{{- fail "more than one replica needs repository and logStore" }}
{{- end }}
{{- $tls := .Values.tlsSecret }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "millrace.selector" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "millrace.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "millrace.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ .Values.config | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      # A service named millrace would set variables that look like the program's own.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: hub
          image: {{ required "image is needed" .Values.image | quote }}
          args:
            - hub
            - --state=/var/lib/millrace/hub
            - --listen=:4340
            - --sql-listen=:4341
            - --log-format=json
            {{- if .Values.config }}
            - --config=/etc/millrace/config/millrace.yaml
            {{- end }}
            {{- if .Values.logStore }}
            - --node=$(POD_NAME)
            - {{ print "--log-store=" .Values.logStore | quote }}
            - {{ print "--repository=" (required "a cluster needs a repository" .Values.repository) | quote }}
            {{- else if .Values.repository }}
            - {{ print "--repository=" .Values.repository | quote }}
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/etc/millrace/tls/tls.crt
            - --tls-key=/etc/millrace/tls/tls.key
            {{- end }}
            {{- range .Values.args }}
            - {{ . | quote }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: HOME, value: /var/lib/millrace}
            - {name: MILLRACE_ADMIN_PASSWORD_FILE, value: /etc/millrace/secrets/admin-password}
            - {name: MILLRACE_SECRET_KEY_FILE, value: /etc/millrace/secrets/secret-key}
            - {name: PGPASSFILE, value: /etc/millrace/secrets/pgpass}
            {{- if $tls }}
            # For the drain. The certificate has to be valid for localhost too.
            - {name: MILLRACE_HUB, value: "https://localhost:4340"}
            - {name: MILLRACE_HUB_CA, value: /etc/millrace/tls/tls.crt}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 4340}
            - {name: sql, containerPort: 4341}
          startupProbe:
            {{- include "millrace.probe" (dict "path" "/healthz" "tls" $tls) | nindent 12 }}
            failureThreshold: 60
          livenessProbe:
            {{- include "millrace.probe" (dict "path" "/healthz" "tls" $tls) | nindent 12 }}
          readinessProbe:
            {{- include "millrace.probe" (dict "path" "/readyz" "tls" $tls) | nindent 12 }}
          {{- if .Values.logStore }}
          lifecycle:
            preStop:
              exec:
                # If that fails, the other nodes take the jobs once this one has stopped.
                command: [sh, -c, 'timeout 60 millrace cluster drain "$POD_NAME" || true']
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/millrace}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /etc/millrace/secrets, readOnly: true}
            {{- if .Values.config }}
            - {name: config, mountPath: /etc/millrace/config, readOnly: true}
            {{- end }}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/millrace/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: secrets, secret: {secretName: {{ required "secret is needed" .Values.secret | quote }}}}
        {{- if .Values.config }}
        - {name: config, configMap: {name: {{ .Release.Name }}}}
        {{- end }}
        {{- if $tls }}
        - {name: tls, secret: {secretName: {{ $tls | quote }}}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
