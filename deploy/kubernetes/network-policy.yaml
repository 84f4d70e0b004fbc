# Written by `make manifests`, from deploy/helm/perfsnap/templates/network-policy.yaml.
---
# The kubelet's probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: perfsnap-agent
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-agent
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: perfsnap-agent
      app.kubernetes.io/instance: "perfsnap"
  policyTypes: [Ingress]
---
# Nor does `kubectl port-forward` need one.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: perfsnap-collector
  namespace: "perfsnap"
  labels:
    app.kubernetes.io/name: perfsnap-collector
    app.kubernetes.io/instance: "perfsnap"
    app.kubernetes.io/part-of: perfsnap
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: perfsnap-collector
      app.kubernetes.io/instance: "perfsnap"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 7447
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: perfsnap-agent
