#include "runtimes/jit/labels.h"

#include "base/text.h"

// Four texts follow, each with a NUL: the name, the signature, the file and the module.
struct stored_label {
	uint32_t start_line, line;
	uint8_t is_python, from_v8;
	uint16_t has_way;
	struct way_out way;
};

void labels_init(struct labels *labels)
{
	*labels = (struct labels){ 0 };
	sites_describe(&labels->sites, LABELS_MODULE, &(struct build_id){ 0 });
}

void labels_deinit(struct labels *labels)
{
	sites_deinit(&labels->sites);
}

const struct label *labels_add(struct labels *labels, uint64_t key, struct jit_name *name,
			       const struct way_out *way)
{
	struct sites *sites = &labels->sites;
	// With no address, a function is one frame however often it is compiled.
	struct site *site = sites_add(sites, key, 0, NULL);
	site->owner = sites_text(sites, buf_text(&name->module));
	struct site_frame *frame = site->frames;
	frame->name = sites_text(sites, buf_text(&name->name));
	frame->system_name = sites_text(sites, buf_text(&name->signature));
	frame->file = sites_text(sites, buf_text(&name->file));
	frame->line = name->line;
	frame->start_line = name->start_line;
	struct label *label = arena_alloc(&sites->arena, sizeof(*label));
	*label = (struct label){ site, name->kind, name->from_v8 };
	if (way)
		label->way = (const void *)strtab_text(
			&sites->rules, strtab_add(&sites->rules, way, sizeof(*way)));
	map_put_pointer(&sites->by_offset, key, label);
	return label;
}

void labels_encode(const struct labels *labels, const struct label *label, struct buf *out)
{
	const struct site_frame *frame = label->site->frames;
	struct stored_label stored = { frame->start_line, frame->line, label->kind == FRAME_PYTHON,
				       label->from_v8, label->way != NULL };
	if (label->way)
		stored.way = *label->way;
	buf_append(out, &stored, sizeof(stored));
	const uint32_t texts[] = { frame->name, frame->system_name, frame->file,
				   label->site->owner };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		const char *text = texts[i] ? strtab_text(&labels->sites.texts, texts[i]) : "";
		buf_append(out, text, strlen(text) + 1);
	}
}

const struct label *labels_decode(struct labels *labels, uint64_t key, struct cursor bytes)
{
	struct stored_label stored;
	cursor_copy(&bytes, &stored, sizeof(stored));
	SCOPED(jit_name_deinit)
	struct jit_name name = { .start_line = stored.start_line,
				 .line = stored.line,
				 .kind = stored.is_python ? FRAME_PYTHON : FRAME_JIT,
				 .from_v8 = stored.from_v8 };
	struct buf *texts[] = { &name.name, &name.signature, &name.file, &name.module };
	for (size_t i = 0; i < ARRAY_SIZE(texts) && !bytes.overrun; i++) {
		const char *text = (const char *)bytes.data + bytes.pos;
		size_t size = strnlen(text, cursor_left(&bytes));
		text_append_clean(texts[i], text, size);
		cursor_take(&bytes, size + 1, 1);
	}
	if (bytes.overrun || !cfi_rule_is_valid(&stored.way.rule))
		return NULL;
	return labels_add(labels, key, &name, stored.has_way ? &stored.way : NULL);
}
