apiVersion: v2
name: warmring
description: A self-healing, replicated cache cluster that speaks memcached's protocols
type: application
version: 0.2.0
appVersion: 0.2.0
