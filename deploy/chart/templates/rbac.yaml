{{- /* The same as `epilogue manifests rbac` prints, which a test checks. */ -}}

{{- /* (list ROLES NAMESPACE RULE), where the namespace "" is the whole cluster. */ -}}
{{- define "epilogue.allow" -}}
{{- $roles := index . 0 -}}
{{- $_ := set $roles (index . 1) (append (get $roles (index . 1) | default list) (index . 2) | uniq) -}}
{{- end -}}

{{- /* (list ROLES NAMESPACE GRANT) */ -}}
{{- define "epilogue.allowGrant" -}}
{{- $grant := index . 2 -}}
{{- $verbs := has "*" $grant.verbs | ternary (list "get" "list" "create" "patch" "delete") $grant.verbs -}}
{{- /* The host reads an object before a patch that may touch its finalizers. */ -}}
{{- if has "patch" $verbs }}{{ $verbs = prepend $verbs "get" | uniq }}{{ end -}}
{{- /* RBAC cannot bind a create to a name. */ -}}
{{- if and $grant.resourceNames (has "create" $verbs) -}}
  {{- $verbs = without $verbs "create" -}}
  {{- include "epilogue.allow" (list (index . 0) (index . 1) (set (pick $grant "apiGroups" "resources") "verbs" (list "create"))) -}}
{{- end -}}
{{- if $verbs -}}
  {{- include "epilogue.allow" (list (index . 0) (index . 1) (set (omit $grant "namespaces") "verbs" $verbs)) -}}
{{- end -}}
{{- end -}}

{{- if .Values.rbac.create }}
{{- $roles := dict }}
{{- $home := .Release.Namespace }}
{{- $roleName := include "epilogue.objectName" (list . "host") }}
{{- $ledgerName := include "epilogue.objectName" (list . "ledger") }}
{{- $events := dict "apiGroups" (list "events.k8s.io") "resources" (list "events") "verbs" (list "create") }}
{{- $targetVerbs := list "get" "list" "watch" "patch" }}

{{- include "epilogue.allow" (list $roles $home $events) }}
{{- range list (list "" "configmaps" $ledgerName) (list "coordination.k8s.io" "leases" (include "epilogue.objectName" (list . "leader"))) }}
  {{- $what := dict "apiGroups" (list (index . 0)) "resources" (list (index . 1)) }}
  {{- include "epilogue.allow" (list $roles $home (merge (dict "verbs" (list "create")) $what)) }}
  {{- include "epilogue.allow" (list $roles $home (merge (dict "resourceNames" (list (index . 2)) "verbs" (list "get" "list" "watch" "update")) $what)) }}
{{- end }}

{{- if not .Values.watchNamespaces }}
  {{- include "epilogue.allow" (list $roles "" (dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "verbs" (list "get" "list"))) }}
{{- end }}

{{- range $name, $spec := .Values.rules }}
{{- if $spec }}
  {{- $grants := dig "allow" "kubernetes" list $spec }}
  {{- range $spec.match }}
    {{- $resource := include "epilogue.resource" (list $ .) | fromJson }}
    {{- $target := dict "apiGroups" (list $resource.group) "resources" (list $resource.plural) "verbs" $targetVerbs }}
    {{- $namespaces := and $resource.namespaced $.Values.watchNamespaces | default (list "") }}
    {{- if and $.Values.rbac.narrow $resource.namespaced (not $.Values.watchNamespaces) .namespaces (not (contains "*" (toString .namespaces))) }}
      {{- include "epilogue.allow" (list $roles "" (merge (dict "verbs" (list "list" "watch")) (omit $target "verbs"))) }}
      {{- $target = merge (dict "verbs" (list "get" "patch")) (omit $target "verbs") }}
      {{- $namespaces = toStrings .namespaces }}
    {{- end }}
    {{- range $namespace := $namespaces }}
      {{- include "epilogue.allow" (list $roles $namespace $target) }}
      {{- include "epilogue.allow" (list $roles ($resource.namespaced | ternary $namespace "default") $events) }}
      {{- range $grants }}
        {{- if and $resource.namespaced (not .namespaces) }}{{ include "epilogue.allowGrant" (list $roles $namespace .) }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}

  {{- range $grant := $grants }}
    {{- if and (has "*" (concat $grant.apiGroups $grant.resources)) (not $.Values.rbac.allowWildcards) }}
      {{- fail (printf "rule %s has a grant with \"*\" for API groups or resources, and in RBAC that takes in more, such as Secrets; name them in the rule, or set rbac.allowWildcards" $name) }}
    {{- end }}
    {{- range $grant.namespaces }}
      {{- include "epilogue.allowGrant" (list $roles (regexMatch "[*{]" . | ternary "" .) $grant) }}
    {{- end }}
  {{- end }}

  {{- range dig "allow" "http" list $spec }}
    {{- $basicAuth := .basicAuth | default dict }}
    {{- $credentials := list $basicAuth.username $basicAuth.password }}
    {{- range .headers }}{{ $credentials = append $credentials . }}{{ end }}
    {{- range $credentials }}
      {{- with and (kindIs "map" .) .secretKeyRef }}
        {{- $secret := required (printf "rule %s has a secretKeyRef with no name" $name) .name | toString }}
        {{- include "epilogue.allow" (list $roles (.namespace | default $home | toString) (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $secret) "verbs" (list "get"))) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- /*
Objects may keep the finalizer of a rule that has left the values. While the ledger lists their kind, the
host keeps what it needs to report and release them. Only what it has already: the host writes the ledger.
*/}}
{{- if .Release.IsUpgrade }}
  {{- $ledger := lookup "v1" "ConfigMap" $home $ledgerName | dig "data" "ledger.json" "{}" | fromJson }}
  {{- range $ledger.claims }}
    {{- $within := .within | default list }}
    {{- if hasKey . "scope" }}{{ $within = index $ledger.scopes (int .scope) }}{{ end }}
    {{- $resource := include "epilogue.resource" (list $ .) | fromJson }}
    {{- $target := dict "apiGroups" (list $resource.group) "resources" (list $resource.plural) "verbs" $targetVerbs }}
    {{- range $namespace := append $within "" }}
      {{- $had := (lookup "rbac.authorization.k8s.io/v1" (empty $namespace | ternary "ClusterRole" "Role") $namespace $roleName).rules | default list }}
      {{- range has $target $had | ternary (list $target $events) list }}
        {{- if has . $had }}{{ include "epilogue.allow" (list $roles $namespace .) }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range .Values.rbac.extraRules }}{{ include "epilogue.allow" (list $roles "" .) }}{{ end }}

{{- range $namespace, $rules := $roles }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $roleName "labels" (include "epilogue.labels" $ | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ toYaml (dict "metadata" $metadata "rules" $rules) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ toYaml (dict "metadata" $metadata) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $roleName }}
subjects:
  - kind: ServiceAccount
    name: {{ include "epilogue.serviceAccountName" $ | quote }}
    namespace: {{ $home | quote }}
{{- end }}
{{- end }}
