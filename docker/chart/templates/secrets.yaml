{{- if not .Values.existingSecret }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace "loadline").data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "loadline.metadata" (list . "loadline") | nindent 2 }}
  {{- if .Values.uninstall.keepData }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
data:
  {{- range $key, $length := dict "secret-key" 64 "admin-password" 24 "metrics-token" 48 }}
  {{ $key }}: {{ get $stored $key | default (randAlphaNum $length | b64enc) | quote }}
  {{- end }}
{{- end }}
{{- if not .Values.tls.existingSecret }}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace "loadline-tls").data }}
{{- if not $tls }}
{{- $host := include "loadline.host" . }}
{{- $authority := genCA "Loadline authority" 3650 }}
{{- $own := genSignedCert "loadline" (list "127.0.0.1") (list $host "localhost") 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "loadline.metadata" (list . "loadline-tls") | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $tls }}
---
# Every node could read the whole of a Secret that the agents mounted, the key included.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "loadline.metadata" (list . "loadline-ca") | nindent 2 }}
data:
  ca.crt: {{ get $tls "ca.crt" | b64dec | quote }}
{{- end }}
{{- range $server := list "database" "broker" }}
{{- with (get $.Values $server).url }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "loadline.metadata" (list $ (printf "loadline-%s" $server)) | nindent 2 }}
data:
  url: {{ b64enc . | quote }}
{{- end }}
{{- end }}
