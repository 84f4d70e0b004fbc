# make install     into PREFIX, below DESTDIR. install-agent needs no Node.
# make uninstall   removes all of that but the settings
# make manual      the manual pages and shell completions, in $(BUILD)/share

PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions
INSTALL_SCRIPT = BUILD='$(BUILD)' DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' \
	SYSCONFDIR='$(SYSCONFDIR)' ZSHDIR='$(ZSHDIR)' scripts/install.sh
MANUALS := $(addprefix $(BUILD)/share/,perfsnap perfsnap-hook perfsnap-agent perfsnap-collector)

.PHONY: install install-agent install-collector uninstall manual

$(MANUALS): $(BUILD)/share/%: $(BUILD)/bin/% $(wildcard scripts/manual/*)
	@rm -rf $@
	@scripts/manual/write.sh $< $@

manual: $(MANUALS)

install: PARTS := agent collector
install-agent: PARTS := agent
install-collector: PARTS := collector

# One who stages a package has seen to what the build needs, and may not be root.
install install-agent install-collector:
	@$(if $(DESTDIR),true,scripts/setup.sh) build $(if $(filter agent,$(PARTS)),run) \
		$(if $(filter collector,$(PARTS)),web)
	@$(MAKE) -j$(JOBS) cli $(PARTS) \
		$(addprefix $(BUILD)/share/,perfsnap perfsnap-hook $(PARTS:%=perfsnap-%))
	@$(INSTALL_SCRIPT) $(PARTS)

uninstall:
	@$(INSTALL_SCRIPT) --remove
