# kubectl apply -k deploy/kubernetes
# It needs Kubernetes 1.30, a default storage class, and the two images: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - agent-rbac.yaml
  - tokens.yaml
  - network-policy.yaml
  - collector.yaml
  - agent.yaml
# images:
#   - {name: perfsnap-agent, newName: registry.example.com/perfsnap-agent}
#   - {name: perfsnap-collector, newName: registry.example.com/perfsnap-collector}
