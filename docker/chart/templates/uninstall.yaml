{{- /*
These run once the release is deleted, since a running leader would put everything back.
The release's own account is gone by then, so they bring one. (list $ NAME WEIGHT)
*/}}
{{- define "loadline.hook" -}}
{{ include "loadline.clusterMetadata" (slice . 0 2) }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ quote .Release.Namespace }}
  {{- include "loadline.hook" (list . "loadline-uninstall" 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "loadline.hook" (list . "loadline-uninstall" 0) | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [loadline]
    verbs: [get, delete]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [loadline-prod, loadline-mid, loadline-batch, loadline-free]
    verbs: [get, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ include "loadline.crdNames" . }}
    verbs: [get, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [loadline-scheduler]
    verbs: [get, delete]
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [loadline-restore]
    verbs: [get, delete]
  # To name the workloads that still rely on Loadline.
  - {apiGroups: [""], resources: [nodes, pods, namespaces, replicationcontrollers], verbs: [list]}
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [list]
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "loadline.hook" (list . "loadline-uninstall" 1) | nindent 2 }}
{{ include "loadline.binding" (list . "ClusterRole" "loadline-uninstall") }}
{{- if .Values.agent.enabled }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "loadline.metadata" (list . "loadline-restore") | nindent 2 }}
  # The Job deletes it once every node is restored. Helm would, even with a node still away.
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-weight: "2"
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: loadline-agent, app.kubernetes.io/component: restore}
  template:
    metadata:
      labels: {app.kubernetes.io/name: loadline-agent, app.kubernetes.io/component: restore}
    spec:
      terminationGracePeriodSeconds: 1
      {{- include "loadline.agentPod" . | nindent 6 }}
      initContainers:
        - name: restore
          command: [loadline-agent, restore]
          args: [--cgroup-root=/host/cgroup, --state-dir=/var/lib/loadline-agent]
          {{- include "loadline.agentContainer" . | nindent 10 }}
      containers:
        # Its being ready says that the node is restored.
        - name: restored
          command: [sleep, "86400"]
          {{- include "loadline.image" (list . "agent") | nindent 10 }}
          {{- include "loadline.confined" . | nindent 10 }}
          resources: {{ toJson .Values.agent.resources }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ quote .Release.Namespace }}
  {{- include "loadline.hook" (list . "loadline-uninstall" 3) | nindent 2 }}
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {app.kubernetes.io/name: loadline, app.kubernetes.io/component: uninstall}
    spec:
      serviceAccountName: loadline-uninstall
      restartPolicy: Never
      {{- include "loadline.placement" (list . .Values.console) | nindent 6 }}
      {{- include "loadline.notRoot" . | nindent 6 }}
      containers:
        - name: loadline
          command: [loadline, uninstall]
          args:
            - --wait={{ .Values.uninstall.waitSeconds }}
            {{- if .Values.agent.enabled }}
            # Helm waits for a Job, but not for a DaemonSet.
            - --restored-by={{ .Release.Namespace }}/loadline-restore
            {{- end }}
          {{- include "loadline.image" (list . "console") | nindent 10 }}
          {{- include "loadline.confined" . | nindent 10 }}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          terminationMessagePolicy: FallbackToLogsOnError
