{{- $audit := .Values.auditLog | default dict }}
{{- if ne (empty .Values.pluginVolume.source) (empty .Values.pluginVolume.plugins) }}
{{- fail "pluginVolume needs both a source and its plugins" }}
{{- end }}
{{- $rules := include "epilogue.objectName" (list . "rules") }}
{{- if has $rules .Values.existingConfigMaps }}
{{- fail (printf "%s is the chart's own ConfigMap; give the one in existingConfigMaps another name" $rules) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "epilogue.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "epilogue.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "epilogue.selectorLabels" . | fromYaml) .Values.podLabels .Values.commonLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "epilogue.pod" . | nindent 6 }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "epilogue.selectorLabels" . | nindent 20 }}
        {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: epilogue
          {{- include "epilogue.container" . | nindent 10 }}
          args:
            - run
            - --plugin-dir=/etc/epilogue/rules
            - --leader-elect
            - --admin-addr=:8080
            - --host-namespace={{ .Release.Namespace }}
            - --instance={{ .Values.instance }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- if (.Values.clusterRules | default dict).enabled }}
            - --cluster-rules
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- range .Values.registry.plainHttp }}
            - {{ printf "--plain-http-registry=%s" . | quote }}
            {{- end }}
            {{- if and $audit.enabled (not $audit.source) }}
            - --audit-log=-
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- $env := .Values.extraEnv }}
          {{- if .Values.registry.credentialsSecret }}
          {{- $env = prepend $env (dict "name" "DOCKER_CONFIG" "value" "/etc/epilogue/docker") }}
          {{- end }}
          {{- /* Not a flag, so that `kubectl exec … epilogue release` writes there too. */}}
          {{- if and $audit.enabled $audit.source }}
          {{- $env = prepend $env (dict "name" "EPILOGUE_AUDIT_LOG" "value" "/var/log/epilogue/audit.jsonl") }}
          {{- end }}
          {{- with $env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
          {{- with pick .Values "livenessProbe" "readinessProbe" }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
          volumeMounts:
            - {name: rules, mountPath: /etc/epilogue/rules, readOnly: true}
            - {name: cache, mountPath: /var/cache/epilogue}
            {{- if .Values.registry.credentialsSecret }}
            - {name: docker, mountPath: /etc/epilogue/docker, readOnly: true}
            {{- end }}
            {{- if and $audit.enabled $audit.source }}
            - {name: audit, mountPath: /var/log/epilogue}
            {{- end }}
            {{- range .Values.pluginVolume.plugins }}
            - {name: plugins, subPath: {{ . }}.wasm, mountPath: /usr/share/epilogue/plugins/{{ . }}.wasm, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: rules
          projected:
            sources:
              - configMap: {name: {{ $rules }}}
              {{- range .Values.existingConfigMaps }}
              - configMap: {name: {{ quote . }}}
              {{- end }}
        - name: cache
          emptyDir: {sizeLimit: 1Gi}
        {{- with .Values.registry.credentialsSecret }}
        - name: docker
          secret:
            secretName: {{ quote . }}
            items: [{key: .dockerconfigjson, path: config.json}]
        {{- end }}
        {{- with and $audit.enabled $audit.source }}
        - name: audit
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.pluginVolume.source }}
        - name: plugins
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
