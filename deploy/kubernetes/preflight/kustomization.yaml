# Runs `perfsnap doctor` on one node, with the agent's privileges:
#   kubectl apply -k deploy/kubernetes/preflight
#   kubectl -n perfsnap logs -f job/perfsnap-preflight
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - job.yaml
# images:
#   - {name: perfsnap-agent, newName: registry.example.com/perfsnap-agent}
