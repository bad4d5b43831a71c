{{- if .Values.uninstall.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "epilogue.fullname" . }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "epilogue.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    metadata:
      labels:
        {{- $labels := set (include "epilogue.releaseLabels" . | fromYaml) "app.kubernetes.io/component" "uninstall" }}
        {{- merge $labels .Values.podLabels .Values.commonLabels | toYaml | nindent 8 }}
      {{- with .Values.uninstall.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "epilogue.pod" . | nindent 6 }}
      {{- with .Values.affinity.nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      restartPolicy: Never
      containers:
        - name: release
          {{- include "epilogue.container" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - release
            - --all
            - --yes
            - --wait={{ .Values.uninstall.wait }}
            - --host-namespace={{ .Release.Namespace }}
            - --instance={{ .Values.instance }}
            - --ignore-not-found
            {{- if (.Values.auditLog | default dict).enabled }}
            - --audit-log=-
            {{- end }}
            - --helm-release={{ .Release.Namespace }}/{{ .Release.Name }}
            - --helm-own-name={{ include "epilogue.name" . }}
{{- end }}
