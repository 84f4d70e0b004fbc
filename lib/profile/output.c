#include "profile/output.h"

#include <errno.h>

#include "base/units.h"
#include "profile/measure.h"
#include "profile/pgo.h"
#include "profile/snapshot.h"
#include "profile/view.h"
#include "profile/writers.h"

#define EXTENSIONS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define PLAIN_TEXT "text/plain; charset=utf-8"

static bool snap_write(const struct profile *profile, const struct output_options *options,
		       struct buf *out, struct error *err)
{
	struct measure measure;
	if (!measure_init(&measure, profile, options, err))
		return false;
	struct view view = { .no_inline = options->no_inline };
	if (!measure.by_default && profile->events.count &&
	    strcmp(measure.event, "all events") != 0 &&
	    (!options->event || strcmp(options->event, "all") != 0))
		view.event = measure.event;
	if (!view.event && !view.no_inline)
		return snapshot_encode(profile, out, err);
	struct merge *merge = merge_create(&view);
	bool ok = merge_add(merge, profile, err);
	SCOPED(profile_release) struct profile *part = merge_finish(merge);
	return ok && snapshot_encode(part, out, err);
}

static const struct output_format formats[] = {
	{ "folded", EXTENSIONS(".folded", ".collapsed", ".col"), PLAIN_TEXT, folded_write },
	{ "top", EXTENSIONS(".top"), PLAIN_TEXT, top_write },
	{ "pprof", EXTENSIONS(".pb.gz", ".pprof", ".pprof.gz", ".prof"), "application/octet-stream",
	  pprof_write, .binary = true, .every_event = true },
	{ "otlp", EXTENSIONS(".otlp", ".otlp.pb"), "application/x-protobuf", otlp_write,
	  .binary = true, .every_event = true },
	{ "speedscope", EXTENSIONS(".json", ".speedscope"), "application/json", speedscope_write },
	{ "svg", EXTENSIONS(".svg"), "image/svg+xml", svg_write },
	{ "html", EXTENSIONS(".html", ".htm"), "text/html; charset=utf-8", html_write,
	  .shows_times = true },
	{ "snap", EXTENSIONS(".snap"), SNAPSHOT_CONTENT_TYPE, snap_write, .binary = true,
	  .every_event = true, .shows_times = true },
	{ "go-pgo", EXTENSIONS(".pgo"), "application/octet-stream", pgo_write_go, .binary = true },
	{ "clang-pgo", EXTENSIONS(".afdo"), PLAIN_TEXT, pgo_write_clang },
};

const struct output_format *output_format_named(const char *name, struct error *err)
{
	SCOPED(buf_deinit) struct buf names = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcasecmp(formats[i].name, name) == 0)
			return &formats[i];
		buf_printf(&names, "%s%s", i ? ", " : "", formats[i].name);
	}
	error_format(err, EINVAL, "there is no format \"%.64s\"; choose from %s", name,
		     buf_text(&names));
	return NULL;
}

const struct output_format *output_format_for_path(const char *path)
{
	size_t length = strlen(path);
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		for (const char *const *end = formats[i].extensions; *end; end++)
			if (length >= strlen(*end) &&
			    strcasecmp(path + length - strlen(*end), *end) == 0)
				return &formats[i];
	return NULL;
}

bool output_check_size(size_t bytes, struct error *err)
{
	return bytes <= OUTPUT_MAX_BYTES ||
	       error_set(err, EFBIG,
			 "the output is larger than the limit of %s; select fewer samples",
			 units_size(OUTPUT_MAX_BYTES).text);
}
