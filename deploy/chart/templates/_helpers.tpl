{{- define "epilogue.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "epilogue.fullname" -}}
{{- $name := include "epilogue.name" . -}}
{{- $usual := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- /* (list ROOT ROLE): named as the host names its ledger, so that two releases of one instance collide. */ -}}
{{- define "epilogue.objectName" -}}
{{- $instance := (first .).Values.instance -}}
epilogue-{{ last . }}{{ if ne $instance "default" }}-{{ $instance }}{{ end }}
{{- end -}}

{{- define "epilogue.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "epilogue.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name is needed when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "epilogue.releaseLabels" -}}
app.kubernetes.io/name: {{ include "epilogue.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "epilogue.selectorLabels" -}}
{{ include "epilogue.releaseLabels" . }}
app.kubernetes.io/component: host
{{- end -}}

{{- define "epilogue.labels" -}}
{{ include "epilogue.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- with .Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- /* Ends within the labels, so that more can follow. */ -}}
{{- define "epilogue.metadata" -}}
name: {{ include "epilogue.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "epilogue.labels" . | nindent 2 }}
{{- end -}}

{{- /* What the host's pod and the hook's have in common. */ -}}
{{- define "epilogue.pod" -}}
serviceAccountName: {{ include "epilogue.serviceAccountName" . | quote }}
automountServiceAccountToken: true
enableServiceLinks: false
{{- range $field, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" | merge (dict "securityContext" .Values.podSecurityContext) }}
{{- if $value }}
{{ toYaml (dict $field $value) }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "epilogue.container" -}}
{{- $image := .Values.image -}}
image: "{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{ toYaml (pick .Values "securityContext" "resources") }}
{{- end -}}

{{- /* (list ROOT ENTRY): the group, version, plural and scope of an entry's kind, as JSON. */ -}}
{{- define "epilogue.resource" -}}
{{- $entry := last . -}}
{{- $group := contains "/" $entry.apiVersion | ternary (dir $entry.apiVersion) "" -}}
{{- $key := printf "%s.%s" $entry.kind $group | trimSuffix "." -}}
{{- $told := get (first .).Values.kinds $key | default dict -}}
{{- $name := lower $entry.kind -}}
{{- $plural := printf "%ss" $name -}}
{{- if eq $name "endpoints" -}}
  {{- $plural = $name -}}
{{- else if regexMatch "[^aeiou]y$" $name -}}
  {{- $plural = printf "%sies" (trimSuffix "y" $name) -}}
{{- else if regexMatch "(s|x|z|ch|sh)$" $name -}}
  {{- $plural = printf "%ses" $name -}}
{{- end -}}
{{- $clusterScoped := list "Namespace" "Node" "PersistentVolume" "CustomResourceDefinition.apiextensions.k8s.io"
  "IngressClass.networking.k8s.io" "ClusterRole.rbac.authorization.k8s.io" "ClusterRoleBinding.rbac.authorization.k8s.io"
  "PriorityClass.scheduling.k8s.io" "StorageClass.storage.k8s.io" "VolumeAttachment.storage.k8s.io" -}}
{{- toJson (dict "group" $group "version" (base $entry.apiVersion) "plural" ($told.plural | default $plural)
  "namespaced" (not (or $told.clusterScoped (has $key $clusterScoped)))) -}}
{{- end -}}

{{- /* (list ROOT SPECS): adds each rule's spec, and for each class the widest rule that it allows. */ -}}
{{- define "epilogue.addSpecs" -}}
{{- $specs := last . -}}
{{- range $name, $spec := (first .).Values.rules }}{{ $_ := set $specs $name $spec }}{{ end -}}
{{- range $name, $class := (first .).Values.classes -}}
{{- if $class -}}
  {{- $match := list -}}
  {{- range $class.kinds }}{{ $match = append $match (merge (dict "namespaces" $class.namespaces) .) }}{{ end -}}
  {{- $_ := set $specs (printf "class:%s" $name) (set (pick $class "allow") "match" $match) -}}
{{- end -}}
{{- end -}}
{{- end -}}
