{{- $values := .Values.clusterRules | default dict }}
{{- if $values.enabled }}
{{- $labels := include "epilogue.labels" . | fromYaml }}

{{- /* Templates, since Helm never upgrades what is in crds/. */}}
{{- if dig "installCRDs" true $values }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "labels" $labels }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}

{{- /* Not the status, which says what the host runs. Not the classes, which may hold credentials. */}}
{{- if dig "aggregateRoles" true $values }}
{{- $reads := list "get" "list" "watch" }}
{{- range $role, $verbs := dict "view" $reads "edit" (concat $reads (list "create" "update" "patch" "delete" "deletecollection")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "epilogue.objectName" (list $ (printf "namespacerules-%s" $role)) }}
  labels:
    {{- toYaml $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [epilogue.dev]
    resources: [namespacerules]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
{{- end }}
