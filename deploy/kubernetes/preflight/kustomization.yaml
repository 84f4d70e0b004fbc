# Runs `perfsnap doctor` on one node, with the agent's privileges: see docs/kubernetes.md.
# The namespace is not here, since deleting this would then take the profiles with it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
# images:
#   - {name: perfsnap-agent, newName: registry.example.com/perfsnap-agent}
