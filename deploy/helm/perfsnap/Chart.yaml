apiVersion: v2
name: perfsnap
description: A continuous, system-wide CPU and GPU profiler
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">= 1.25.0-0"
keywords: [profiling, perf, gpu]
