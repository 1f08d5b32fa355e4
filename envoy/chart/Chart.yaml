apiVersion: v2
name: cu-router
description: Puts cu-router on an Envoy Gateway, with defaults for Apache Texera
type: application
version: 0.1.0
appVersion: 0.1.0
annotations:
  licenses: Apache-2.0
