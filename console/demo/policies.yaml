# What a new demo starts with, beside the built-in default Threshold.
apiVersion: loadline.dev/v1
kind: Threshold
metadata: {name: media}
spec:
  nodeSelector: {matchLabels: {pool: media}}
  priority: 10
  cpu: 65
  relaxAfter: null  # The second thumbnailer waits until someone raises the limit.
---
apiVersion: loadline.dev/v1
kind: QoSPolicy
metadata: {name: web}
spec:
  class: LS
  podSelector: {matchLabels: {tier: web}}
  cpu: {weight: 500}
---
apiVersion: loadline.dev/v1
kind: QoSPolicy
metadata: {name: batch}
spec:
  class: BE
  podSelector: {matchLabels: {tier: batch}}
  cpu: {weight: 10}
---
apiVersion: loadline.dev/v1
kind: Tenant
metadata: {name: shop}
spec:
  namespaces: [shop, shop-jobs]
  defaultQoSPolicy: web
---
apiVersion: loadline.dev/v1
kind: Tenant
metadata: {name: analytics}
spec:
  namespaces: [analytics]
---
apiVersion: loadline.dev/v1
kind: Tenant
metadata: {name: media}
spec:
  namespaces: [media]
---
apiVersion: loadline.dev/v1
kind: SchedulerProfile
metadata: {name: bin-packing}
spec:
  plugins:
    score:
      enabled: [{name: NodeResourcesFit, weight: 5}]
      disabled: [{name: LoadAwareScheduling}, {name: NodeResourcesBalancedAllocation}]
  pluginConfig:
    - name: NodeResourcesFit
      args: {scoringStrategy: {type: MostAllocated}}
