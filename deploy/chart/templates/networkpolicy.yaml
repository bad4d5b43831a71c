{{- /* (list PORTS RULE ADDRESS DEFAULT): adds the port of a URL, or of HOST:PORT. */ -}}
{{- define "epilogue.addPort" -}}
{{- $address := regexReplaceAll `\{\{.*?\}\}` (index . 2 | toString | lower) "x" -}}
{{- $default := hasPrefix "http://" $address | ternary 80 (index . 3) -}}
{{- $authority := regexReplaceAll `^https?://` $address "" | regexFind `^[^/?#]*` -}}
{{- $port := regexFind `:[^:\]]*$` $authority | trimPrefix ":" | default (toString $default) -}}
{{- if not (regexMatch `^[0-9]+$` $port) -}}
  {{- fail (printf "rule %s has a template for a port, or no port, so networkPolicy.egressFromRules cannot follow it; list the ports under networkPolicy.egress instead" (index . 1)) -}}
{{- end -}}
{{- $_ := set (first .) $port true -}}
{{- end -}}

{{- if .Values.networkPolicy.enabled }}
{{- $egress := .Values.networkPolicy.egress }}
{{- if .Values.networkPolicy.egressFromRules }}
  {{- /* DNS, and the usual ports of an API server. */}}
  {{- $ports := dict "53" true "443" true "6443" true }}
  {{- $specs := dict }}
  {{- include "epilogue.addSpecs" (list . $specs) }}
  {{- range $name, $spec := $specs }}
    {{- $allow := ($spec | default dict).allow | default dict }}
    {{- range $allow.http }}
      {{- range compact (list .url (dig "auth" "oauth2" "tokenUrl" "" .) (dig "auth" "login" "url" "" .) (dig "auth" "aws" "webIdentity" "stsUrl" "" .)) }}
        {{- include "epilogue.addPort" (list $ports $name . 443) }}
      {{- end }}
      {{- if dig "auth" "aws" "fromEnvironment" false . }}
        {{- /* The agent of EKS Pod Identity. */}}
        {{- $agent := list (dict "ipBlock" (dict "cidr" "169.254.170.23/32")) (dict "ipBlock" (dict "cidr" "fd00:ec2::23/128")) }}
        {{- $egress = append $egress (dict "to" $agent "ports" (list (dict "port" 80 "protocol" "TCP"))) | uniq }}
      {{- end }}
    {{- end }}
    {{- range $allow.sql }}{{ include "epilogue.addPort" (list $ports $name .address (eq .driver "mysql" | ternary 3306 5432)) }}{{ end }}
    {{- range $allow.tcp }}{{ include "epilogue.addPort" (list $ports $name .address "") }}{{ end }}
  {{- end }}
  {{- $open := list (dict "port" 53 "protocol" "UDP") }}
  {{- range $port, $_ := $ports }}{{ $open = append $open (dict "port" (int $port) "protocol" "TCP") }}{{ end }}
  {{- $egress = append $egress (dict "ports" $open) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "epilogue.metadata" . | nindent 2 }}
spec:
  # The hook's pod too, which must reach the API server in a namespace that denies by default.
  podSelector:
    matchLabels:
      {{- include "epilogue.releaseLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: admin, protocol: TCP}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    {{- $egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
