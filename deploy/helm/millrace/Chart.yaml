apiVersion: v2
name: millrace
description: A Millrace hub, alone or as a cluster. No Kubernetes cluster has run this chart.
type: application
version: 0.1.0
