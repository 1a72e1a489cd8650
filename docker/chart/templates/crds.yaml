{{- /* Helm never upgrades or removes what is in a chart's crds folder, so these are templates. */}}
{{- if .Values.crds.install }}
{{- range splitList "\n---\n" (.Files.Get "files/crds.yaml") }}
{{- $definition := fromYaml . }}
{{- $_ := set $definition.metadata "labels" (include "loadline.labels" $ | fromYaml) }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
