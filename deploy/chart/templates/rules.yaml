{{- $data := dict }}
{{- range $name, $spec := .Values.rules }}
{{- if $spec }}
{{- $rule := dict "apiVersion" "epilogue.dev/v1" "kind" "Rule" "metadata" (dict "name" $name) "spec" $spec }}
{{- $_ := set $data (printf "%s.yaml" $name) (printf "%s\n" (toYaml $rule)) }}
{{- end }}
{{- end }}
{{- range $name, $spec := .Values.classes }}
{{- if $spec }}
{{- if not ($.Values.clusterRules | default dict).enabled }}{{ fail "classes need clusterRules.enabled" }}{{ end }}
{{- $class := dict "apiVersion" "epilogue.dev/v1" "kind" "RuleClass" "metadata" (dict "name" $name) "spec" $spec }}
{{- /* No rule's name has an underscore. */}}
{{- $_ := set $data (printf "class_%s.yaml" $name) (printf "%s\n" (toYaml $class)) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  # No plugin can touch a ConfigMap in this namespace whose name begins with "epilogue-".
  name: {{ include "epilogue.objectName" (list . "rules") }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "epilogue.labels" . | nindent 4 }}
{{ toYaml (dict "data" $data) }}
