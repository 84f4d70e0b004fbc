# The scripts and styles in lib/profile/page, which the html and svg outputs carry as they are.

PAGE := lib/profile/page

$(call objects,lib/profile/html_write.c lib/profile/svg_write.c): $(wildcard $(PAGE)/*)
