apiVersion: v2
name: taintctl
description: NoExecute eviction that keeps its word, and reports on DaemonSets that skip tainted nodes
version: 0.1.0
appVersion: "0.1.0"
