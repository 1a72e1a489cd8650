apiVersion: v1
kind: Service
metadata:
  {{- include "loadline.metadata" (list . "loadline") | nindent 2 }}
    app.kubernetes.io/name: loadline
spec:
  selector: {{- include "loadline.webSelector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: https}
{{- if .Values.webhook.enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "loadline.metadata" (list . "loadline-webhook") | nindent 2 }}
spec:
  selector: {{- include "loadline.webSelector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 9443, targetPort: webhook, appProtocol: https}
{{- end }}
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "loadline.metadata" (list $ "loadline") | nindent 2 }}
  annotations: {{ merge (dict) .annotations (dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS") | toJson }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: loadline, port: {name: https}}
{{- end }}
{{- end }}
