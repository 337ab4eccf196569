apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: dedicatedpools.taintctl.dev}
spec:
  group: taintctl.dev
  scope: Cluster
  names: {kind: DedicatedPool, plural: dedicatedpools, singular: dedicatedpool, shortNames: [dpool]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Key, type: string, jsonPath: .spec.taint.key}
        - {name: Value, type: string, jsonPath: .spec.taint.value}
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Untainted, type: integer, jsonPath: .status.untaintedNodes, priority: 1}
        - {name: Intruders, type: integer, jsonPath: .status.intruders}
        - {name: Shut-Out, type: integer, jsonPath: .status.shutOut}
        - {name: Conflicts, type: integer, jsonPath: .status.conflicts}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Shut-Out-DaemonSets, type: string, jsonPath: .status.shutOutDaemonSets, priority: 1}
      schema:
        openAPIV3Schema:
          description: Nodes that are reserved for some namespaces.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [nodeSelector, taint]
              properties:
                nodeSelector:
                  description: The pool's nodes.
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                    - rule: >-
                        (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                        (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                      message: it must not be empty, which would dedicate every node
                  properties: &selector
                    matchLabels:
                      type: object
                      maxProperties: 32
                      additionalProperties: &value
                        type: string
                        maxLength: 63
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                      x-kubernetes-validations:
                        - rule: >-
                            self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          message: each key must be a valid label key
                    matchExpressions:
                      type: array
                      maxItems: 32
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                        properties:
                          key: &key
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                            x-kubernetes-validations:
                              - {rule: "self.indexOf('/') <= 253", message: its prefix is longer than 253 characters}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: *value}
                taint:
                  description: The taint that its nodes get. It cannot be changed.
                  type: object
                  required: [key]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: a pool's taint cannot be changed; make a new pool
                    - rule: "!self.key.startsWith('node.kubernetes.io/')"
                      message: Kubernetes manages the taints under node.kubernetes.io, so no pool may use one
                  properties:
                    key: *key
                    value: *value
                    effect: {type: string, enum: [NoSchedule], default: NoSchedule}
                members:
                  description: The namespaces whose pods get the toleration, and must run on the pool.
                  type: object
                  properties: &audience
                    namespaces:
                      type: array
                      items: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                    namespaceSelector:
                      description: These namespaces too. An empty selector matches all.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties: *selector
                visitors:
                  description: The namespaces whose pods may tolerate the taint, and are not steered.
                  type: object
                  properties: *audience
                admins:
                  description: Who may remove the taint from the pool's nodes, or change the labels that select them.
                  type: object
                  properties:
                    users: {type: array, items: {type: string, minLength: 1}}
                    groups: {type: array, items: {type: string, minLength: 1}}
                mode:
                  description: Warn turns the pool's refusals into warnings.
                  type: string
                  enum: [Enforce, Warn]
                  default: Enforce
            status:
              description: Written by `taintctl controller --manage-pools`.
              type: object
              properties:
                observedGeneration: {type: integer}
                nodes: {type: integer, description: How many nodes it selects.}
                untaintedNodes: {type: integer, description: How many of them lack its taint.}
                intruders: {type: integer, description: How many pods are on its nodes without the right to be.}
                intruderPods: {type: array, items: {type: string}, description: The first 100 of them.}
                shutOut: {type: integer, description: How many DaemonSets select its nodes and can start no pod there.}
                shutOutDaemonSets: {type: array, items: {type: string}}
                conflicts: {type: integer, description: How many other pools or taints are in its way.}
                conflictMessages: {type: array, items: {type: string}}
