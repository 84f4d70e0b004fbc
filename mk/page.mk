# The scripts and styles in lib/profile/page, which the html and svg outputs carry as they are.
# Only their linters need Node, and those come from tools/web.

PAGE := lib/profile/page
PAGE_TOOLS := ../../../tools/web/node_modules/.bin
PAGE_PRETTIER := cd $(PAGE) && $(PAGE_TOOLS)/prettier --log-level=warn \
	--config ../../../tools/web/.prettierrc .

$(call objects,lib/profile/html_write.c lib/profile/svg_write.c): $(wildcard $(PAGE)/*)

.PHONY: lint-page format-page

lint-web: lint-page
lint-page: tools/web/node_modules/.for-lint
	@$(PAGE_PRETTIER) --check
	@cd $(PAGE) && $(PAGE_TOOLS)/tsc
	@cd $(PAGE) && $(PAGE_TOOLS)/eslint --max-warnings=0 *.js *.ts

format: format-page
format-page: tools/web/node_modules/.for-lint
	@$(PAGE_PRETTIER) --write
