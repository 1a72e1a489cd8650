apiVersion: v2
name: loadline
description: A load-aware Kubernetes scheduler, descheduler and node agent, with a console
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
