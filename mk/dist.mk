# make dist        the Debian package, the chart and the images, in build/dist. It needs root.
# make deb         the package alone; likewise chart and images
# make manifests   deploy/kubernetes, from the chart
# make test-deploy run all of those as they would be deployed

DIST := build/dist
HELM ?= $(or $(shell command -v helm),build/runtimes/helm/bin/helm)
BUILDAH := scripts/buildah.sh
DEBIAN_ROOT := build/images/root
# Made by debootstrap, so that no registry is needed.
LOCAL_BASE := localhost/perfsnap-base
BASE ?= $(LOCAL_BASE)
IMAGE_FLAGS = --layers --isolation chroot --build-arg BASE=$(BASE) \
	$(addprefix --build-arg NPM_CONFIG_REGISTRY=,$(shell npm config get registry 2>/dev/null)) \
	$(if $(NODE_EXTRA_CA_CERTS),--secret id=ca$(comma)src=$(NODE_EXTRA_CA_CERTS))
comma := ,

.PHONY: dist deb chart images image-roots manifests test-deploy dist-setup helm-setup

dist: deb chart images
	@cd $(DIST) && sha256sum *.deb *.tgz *.tar >SHA256SUMS && ls -sh1

dist-setup:
	@scripts/setup.sh build web dist

deb: dist-setup
	@rm -rf build/debian
	@$(MAKE) install PREFIX=/usr DESTDIR=$(abspath build/debian) \
		ZSHDIR=/usr/share/zsh/vendor-completions
	@deploy/debian/pack.sh build/debian $(VERSION) $(DIST)

chart: helm-setup
	@$(HELM) package deploy/helm/perfsnap --destination $(DIST)

manifests: helm-setup
	@scripts/manifests.sh $(HELM) deploy/kubernetes

helm-setup:
	@command -v $(HELM) >/dev/null || scripts/runtimes.sh ../helm
	@command -v $(HELM) >/dev/null || { echo 'this needs helm: install it, or set HELM' >&2; exit 1; }

# Made once, since a new base would have every layer made again.
build/images/base: | dist-setup
	@scripts/debian-root.sh $(DEBIAN_ROOT)
	@container=$$($(BUILDAH) from scratch) && \
		$(BUILDAH) add --quiet $$container $(DEBIAN_ROOT) / && \
		$(BUILDAH) commit --quiet --rm $$container $(LOCAL_BASE) >$@

images: $(if $(filter $(LOCAL_BASE),$(BASE)),build/images/base) | dist-setup
	@mkdir -p $(DIST)
	@set -e; for part in agent collector; do \
		image=perfsnap-$$part:$(VERSION) archive=$(DIST)/perfsnap-$$part-$(VERSION).tar; \
		$(BUILDAH) build $(IMAGE_FLAGS) --target $$part --tag $$image \
			--label org.opencontainers.image.version=$(VERSION) .; \
		rm -f $$archive; \
		$(BUILDAH) push --quiet $$image docker-archive:$$archive:$$image; \
	done

$(BUILD)/bin/perfsnap-fill-secret: $(BUILD)/obj/tools/fill-secret/main.o $(BUILD)/lib.a
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBS) -o $@

test-programs: $(BUILD)/bin/perfsnap-fill-secret

# What the Dockerfile runs.
image-roots: all $(BUILD)/bin/perfsnap-fill-secret
	@deploy/image/roots.sh $(BUILD) build/roots

test-deploy: kubernetes-setup
	@scripts/setup.sh deploy
	@$(MAKE) dist
	@TEST_BUILD=$(BUILD) TEST_DIST=$(DIST) $(VENV)/bin/pytest -m deploy tests/deploy $(ARGS)
