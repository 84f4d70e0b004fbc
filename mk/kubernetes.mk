# Slow tests against a real kube-apiserver and etcd, on loopback.

.PHONY: kubernetes-setup test-kubernetes

kubernetes-setup: tools-setup
	@scripts/setup.sh kubernetes
	@scripts/runtimes.sh kubernetes

test-kubernetes: kubernetes-setup
	@$(MAKE) -j$(JOBS) SANITIZE=1 agent cli
	@$(VENV)/bin/pytest -m slow tests/e2e/test_kubernetes.py $(ARGS)
