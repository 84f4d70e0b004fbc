# Bundles the page in tools/web and links it into the collector. Nothing else needs Node.

WEB := tools/web
WEB_OUT := build/web
WEB_BIN := $(WEB)/node_modules/.bin
WEB_MANIFESTS := $(WEB)/package.json $(WEB)/package-lock.json
NPM_CI := cd $(WEB) && npm ci --ignore-scripts --loglevel=error

# A build installs only esbuild and uPlot; the linters come when they are first wanted.
$(WEB)/node_modules/.for-build: $(WEB_MANIFESTS)
	@echo "setup: installing the page's npm packages into $(@D)"
	@$(NPM_CI) --omit=dev >/dev/null
	@touch $@

$(WEB)/node_modules/.for-lint: $(WEB_MANIFESTS)
	@echo "setup: installing the page's linters into $(@D)"
	@$(NPM_CI) --include=dev >/dev/null
	@touch $(@D)/.for-build $@

$(WEB_OUT)/page.js $(WEB_OUT)/page.css &: $(wildcard $(WEB)/src/* $(WEB)/src/*/*) \
	$(WEB)/node_modules/.for-build
	@echo "web  $(WEB_OUT)"
	@$(WEB_BIN)/esbuild $(WEB)/src/page.ts $(WEB)/src/page.css --bundle --minify --target=es2022 \
		--banner:js='/* Includes uPlot, (c) Leon Sorokin, under the MIT licence. */' \
		--outdir=$(WEB_OUT) --log-level=warning

$(BUILD)/obj/$(WEB)/embed.o: $(WEB_OUT)/page.js $(WEB_OUT)/page.css $(WEB)/src/index.html \
	$(WEB)/src/icon.svg
$(BUILD)/bin/perfsnap-collector: $(BUILD)/obj/$(WEB)/embed.o

.PHONY: bench-page lint-web format-web

bench-page: test-setup
	@$(MAKE) -j$(JOBS) collector
	@TEST_BUILD=$(BUILD) PYTHONPATH=tests $(VENV)/bin/python tools/bench/page_frames.py

lint-web: $(WEB)/node_modules/.for-lint
	@cd $(WEB) && node_modules/.bin/prettier --check --log-level=warn src eslint.config.js
	@cd $(WEB) && node_modules/.bin/tsc
	@cd $(WEB) && node_modules/.bin/eslint --max-warnings=0 src

format: format-web
format-web: $(WEB)/node_modules/.for-lint
	@cd $(WEB) && node_modules/.bin/prettier --write --log-level=warn src eslint.config.js
