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

{{- /* (list FOUND VALUE): adds each credential at or below the value to the list for its source. */ -}}
{{- define "epilogue.findCredentials" -}}
{{- $found := first . -}}
{{- if or (kindIs "map" (last .)) (kindIs "slice" (last .)) -}}
  {{- range $key, $value := last . -}}
    {{- if and (hasKey $found (toString $key)) (kindIs "map" $value) -}}
      {{- $_ := set $found $key (append (get $found $key) $value) -}}
    {{- else -}}
      {{- include "epilogue.findCredentials" (list $found $value) -}}
    {{- end -}}
  {{- end -}}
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

{{- $ledger := dict }}
{{- if .Release.IsUpgrade }}
  {{- $ledger = lookup "v1" "ConfigMap" $home $ledgerName | dig "data" "ledger.json" "{}" | fromJson }}
{{- end }}

{{- /* After clusterRules has been turned off, the uninstall hook still has to free the rule objects. */}}
{{- $had := dict }}
{{- if $ledger.claimsRuleObjects }}{{ $had = lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $roleName }}{{ end }}
{{- if or (.Values.clusterRules | default dict).enabled (contains "ruleclasses" (toJson $had.rules)) }}
  {{- range $plural := list "rules" "ruleclasses" "namespacerules" }}
    {{- range and (eq $plural "namespacerules") $.Values.watchNamespaces | default (list "") }}
      {{- include "epilogue.allow" (list $roles . (dict "apiGroups" (list "epilogue.dev") "resources" (list $plural) "verbs" $targetVerbs)) }}
      {{- include "epilogue.allow" (list $roles . (dict "apiGroups" (list "epilogue.dev") "resources" (list (printf "%s/status" $plural)) "verbs" (list "patch"))) }}
    {{- end }}
  {{- end }}
  {{- $get := dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "get") }}
  {{- with .Values.watchNamespaces }}{{ $_ := set $get "resourceNames" . }}{{ end }}
  {{- include "epilogue.allow" (list $roles "" $get) }}
{{- end }}

{{- $specs := dict }}
{{- include "epilogue.addSpecs" (list . $specs) }}
{{- range $name, $spec := $specs }}
{{- if $spec }}
  {{- $grants := dig "allow" "kubernetes" list $spec }}
  {{- $credentials := dict "secretKeyRef" list "targetSecretKeyRef" list "serviceAccountToken" list }}
  {{- include "epilogue.findCredentials" (list $credentials $spec.allow) }}
  {{- range $spec.match }}
    {{- $resource := include "epilogue.resource" (list $ .) | fromJson }}
    {{- /* What the host watches and puts finalizers on: the kind, and the targets' own Secrets. */}}
    {{- $watched := list (dict "apiGroups" (list $resource.group) "resources" (list $resource.plural)) }}
    {{- range $resource.namespaced | ternary $credentials.targetSecretKeyRef list }}
      {{- $secret := required (printf "rule %s has a targetSecretKeyRef with no name" $name) .name | toString }}
      {{- $watched = append $watched (merge (dict "apiGroups" (list "") "resources" (list "secrets")) (contains "{{" $secret | ternary dict (dict "resourceNames" (list $secret)))) }}
    {{- end }}
    {{- $verbs := $targetVerbs }}
    {{- $namespaces := and $resource.namespaced $.Values.watchNamespaces | default (list "") }}
    {{- if and $.Values.rbac.narrow $resource.namespaced (not $.Values.watchNamespaces) .namespaces (not (contains "*" (toString .namespaces))) }}
      {{- range $watched }}{{ include "epilogue.allow" (list $roles "" (merge (dict "verbs" (list "list" "watch")) .)) }}{{ end }}
      {{- $verbs = list "get" "patch" }}
      {{- $namespaces = toStrings .namespaces }}
    {{- end }}
    {{- range $namespace := $namespaces }}
      {{- range $watched }}{{ include "epilogue.allow" (list $roles $namespace (merge (dict "verbs" $verbs) .)) }}{{ end }}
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

  {{- range $credentials.secretKeyRef }}
    {{- $secret := required (printf "rule %s has a secretKeyRef with no name" $name) .name | toString }}
    {{- include "epilogue.allow" (list $roles (.namespace | default $home | toString) (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $secret) "verbs" (list "get"))) }}
  {{- end }}
  {{- range $credentials.serviceAccountToken }}
    {{- $account := .name | default (include "epilogue.serviceAccountName" $) | toString }}
    {{- include "epilogue.allow" (list $roles $home (dict "apiGroups" (list "") "resources" (list "serviceaccounts/token") "resourceNames" (list $account) "verbs" (list "create"))) }}
  {{- end }}
{{- end }}
{{- end }}

{{- /*
Objects may keep the finalizer of a rule that has left the values. While the ledger lists their kind, the
host keeps what it needs to report and release them. Only what it has already: the host writes the ledger.
*/}}
{{- if .Release.IsUpgrade }}
  {{- range concat ($ledger.claims | default list) ($ledger.classClaims | default list) ($ledger.secretClaims | default list) }}
    {{- $within := .within | default list }}
    {{- if hasKey . "scope" }}{{ $within = index $ledger.scopes (int .scope) }}{{ end }}
    {{- $resource := include "epilogue.resource" (list $ .) | fromJson }}
    {{- $target := dict "apiGroups" (list $resource.group) "resources" (list $resource.plural) "verbs" $targetVerbs }}
    {{- with .name }}{{ $_ := set $target "resourceNames" (list .) }}{{ end }}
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
