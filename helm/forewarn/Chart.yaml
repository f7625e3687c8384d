apiVersion: v2
name: forewarn
description: A Prometheus exporter and alerting sidecar that warns before a Slurm cluster goes wrong
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
keywords: [slurm, hpc, prometheus, alertmanager, monitoring]
