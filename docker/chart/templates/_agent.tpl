{{/* What the agents' pods and the pods that restore after them have in common. */}}
{{- define "loadline.agentPod" -}}
automountServiceAccountToken: false
{{ include "loadline.placement" (list . .Values.agent) }}
securityContext:
  runAsUser: 0
  seccompProfile: {type: RuntimeDefault}
  # Under SELinux an ordinary container may not write to the host's files.
  seLinuxOptions: {type: spc_t}
volumes:
  - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
  - {name: state, hostPath: {path: {{ quote .Values.agent.stateDir }}, type: DirectoryOrCreate}}
{{- end }}

{{- define "loadline.agentContainer" -}}
{{ include "loadline.image" (list . "agent") }}
{{ include "loadline.confined" . }}
resources: {{ toJson .Values.agent.resources }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: cgroup, mountPath: /host/cgroup}
  - {name: state, mountPath: /var/lib/loadline-agent}
{{- end }}
