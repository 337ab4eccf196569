apiVersion: v2
name: taintctl
description: NoExecute eviction that keeps its word, dedicated nodes as one rule, and reports on DaemonSet gaps
version: 0.1.0
appVersion: "0.1.0"
