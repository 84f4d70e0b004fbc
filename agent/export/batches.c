#include "agent/export/batches.h"

#include "agent/export/shape.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/backend_writers.h"
#include "profile/gzip.h"
#include "profile/measure.h"

#define MAX_NAME_BYTES 1024
#define MAX_VALUE_BYTES 2048
// Generous, for what protobuf puts around them.
#define SERIES_FRAMING 64
#define LABEL_FRAMING 8

// Where not all labels fit, these go first.
static const char *const foremost[] = { "service",   "host",	"node", "namespace", "pod",
					"container", "process", "wait", "workload" };

struct batcher {
	const struct batch_dialect *dialect;
	size_t limit;
	struct profile *shaped;
	body_list *bodies;
	VEC(struct batch_label) labels; // Of the series at hand. The texts are in `shaped`.
	// The request being filled.
	VEC(struct batch_series) series;
	size_t bytes; // Before compression.
	struct arena arena;
};

static void batcher_deinit(struct batcher *b)
{
	profile_destroy(b->shaped);
	vec_free(&b->labels);
	vec_free(&b->series);
	arena_deinit(&b->arena);
}

static bool has_label(const struct batcher *b, const char *name)
{
	vec_each(label, &b->labels)
		if (strcmp(label->name, name) == 0)
			return true;
	return false;
}

static void add_label(struct batcher *b, const char *name, const char *value)
{
	if (!value || has_label(b, name))
		return;
	if (b->labels.count == b->dialect->max_labels || strlen(name) > MAX_NAME_BYTES) {
		log_every(HOUR, LOG_LEVEL_WARNING,
			  "the label %.64s is left out of an upload: a series may have %zu labels, "
			  "with names of %d bytes",
			  name, b->dialect->max_labels, MAX_NAME_BYTES);
		return;
	}
	// This drops a character that the limit cuts in two.
	uint32_t text = profile_string_sized(b->shaped, value, strnlen(value, MAX_VALUE_BYTES));
	vec_push(&b->labels, (struct batch_label){ name, profile_text(b->shaped, text) });
}

// A label of the user's that has the conventional name keeps it.
static const char *their_name(const struct batcher *b, uint32_t set, const char *key)
{
	for (const struct batch_name *row = b->dialect->names; row->ours; row++)
		if (strcmp(row->ours, key) == 0 &&
		    !profile_label_value(b->shaped, set, row->theirs))
			return row->theirs;
	return key;
}

static void add_ours(struct batcher *b, uint32_t set, const char *key)
{
	if (!text_starts_with(key, "__")) // Those are the backend's own.
		add_label(b, their_name(b, set, key), profile_label_value(b->shaped, set, key));
}

static void choose_labels(struct batcher *b, const struct profile_sample *sample)
{
	const struct profile *p = b->shaped;
	uint32_t set = p->processes.items[p->threads.items[sample->thread].process].labels;
	SCOPED(buf_deinit) struct buf type = { 0 };
	measure_append_type(p, sample->event, &type);
	b->labels.count = 0;
	add_label(b, "__name__",
		  measure_is_cpu_time(p, sample->event) ? b->dialect->cpu_name : buf_text(&type));
	for (size_t i = 0; i < ARRAY_SIZE(foremost); i++)
		add_ours(b, set, foremost[i]);
	for (const struct batch_default *row = b->dialect->defaults; row->name; row++) {
		add_ours(b, set, row->name);
		add_label(b, row->name, row->from ? profile_label_value(p, set, row->from) : NULL);
		add_label(b, row->name, row->otherwise);
	}
	size_t count;
	const struct profile_label *labels = profile_labels(p, set, &count);
	for (size_t i = 0; i < count; i++)
		add_ours(b, set, profile_text(p, labels[i].key));
}

static bool close_request(struct batcher *b, struct error *err)
{
	if (!b->series.count)
		return true;
	vec_push(b->bodies, (struct buf){ 0 });
	bool ok = b->dialect->pack(b->series.items, b->series.count, &b->arena,
				   &b->bodies->items[b->bodies->count - 1], err);
	b->series.count = b->bytes = 0;
	arena_deinit(&b->arena);
	return ok;
}

static bool add_series(struct batcher *b, const struct buf *pprof, size_t bytes, struct error *err)
{
	if ((b->bytes + bytes > b->limit || b->series.count == BATCH_MAX_SERIES) &&
	    !close_request(b, err))
		return false;
	SCOPED(buf_deinit) struct buf packed = { 0 };
	gzip_compress(pprof->data, pprof->size, &packed);
	size_t count = b->labels.count;
	vec_push(&b->series,
		 (struct batch_series){
			 arena_copy(&b->arena, b->labels.items, count * sizeof(*b->labels.items)),
			 count, arena_copy(&b->arena, packed.data, packed.size), packed.size });
	b->bytes += bytes;
	return true;
}

// The samples are all of one event and one set of labels.
static bool add_samples(struct batcher *b, size_t first, size_t end, struct error *err)
{
	choose_labels(b, &b->shaped->samples.items[first]);
	size_t overhead = SERIES_FRAMING;
	vec_each(label, &b->labels)
		overhead += strlen(label->name) + strlen(label->value) + LABEL_FRAMING;
	// Long labels must not leave each part room for only one sample.
	size_t room = b->limit - MIN(overhead, b->limit / 2);
	SCOPED(buf_deinit) struct buf pprof = { 0 };
	for (struct splitter part = splitter_over(first, end, room); part.count; pprof.size = 0) {
		SCOPED(profile_release) struct profile *profile = shape_part(b->shaped, &part);
		if (!pprof_write_bare(profile, &pprof, err) ||
		    (splitter_accept(&part, pprof.size) &&
		     !add_series(b, &pprof, pprof.size + overhead, err)))
			return false;
	}
	return true;
}

bool batches_encode(const struct profile *profile, const struct backend *backend,
		    const struct batch_dialect *dialect, body_list *bodies, struct error *err)
{
	SCOPED(batcher_deinit)
	struct batcher b = { dialect, (size_t)backend->request_size,
			     shape_samples(profile, backend, SHAPE_SERIES | dialect->shape),
			     bodies };
	const struct profile_sample *samples = b.shaped->samples.items;
	size_t count = b.shaped->samples.count;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && samples[end].thread == samples[first].thread &&
		       samples[end].event == samples[first].event)
			end++;
		if (!add_samples(&b, first, end, err))
			return false;
	}
	return close_request(&b, err);
}
