// Pyroscope's /ingest: one profile in the body or in a form, and what is known of it in the URL.
#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "tools/collector/pyroscope/connect.h"
#include "tools/collector/pyroscope/handlers.h"
#include "tools/collector/pyroscope/intake.h"
#include "tools/collector/pyroscope/multipart.h"

#define NAME_EXAMPLE "checkout{region=eu,host=web1}"

struct ingestion {
	const struct server_request *request;
	struct adoption how;
	char *name; // The labels point into it.
	struct buf body;
};

static void ingestion_deinit(struct ingestion *in)
{
	vec_free(&in->how.labels);
	free(in->name);
	buf_deinit(&in->body);
}

static const char *given(const struct ingestion *in, const char *name)
{
	const char *text = server_argument(in->request, name);
	return text && *text ? text : NULL;
}

// Takes an ending such as ".cpu" off the name, and returns our name for that type, or NULL.
static const char *take_type(char *name)
{
	static const char *const types[][2] = {
		{ "cpu" },
		{ "itimer", "cpu" },
		{ "wall" },
		{ "alloc_objects" },
		{ "alloc_space" },
		{ "inuse_objects" },
		{ "inuse_space" },
		{ "alloc_in_new_tlab_objects" },
		{ "alloc_in_new_tlab_bytes" },
		{ "alloc_outside_tlab_objects" },
		{ "alloc_outside_tlab_bytes" },
		{ "goroutines", "goroutine" },
		{ "exceptions" },
		{ "mutex_count", "mutex_contentions" },
		{ "mutex_duration", "mutex_delay" },
		{ "block_count", "block_contentions" },
		{ "block_duration", "block_delay" },
		{ "lock_count", "block_contentions" },
		{ "lock_duration", "block_delay" },
	};
	char *dot = strrchr(name, '.');
	for (size_t i = 0; dot && dot > name && i < ARRAY_SIZE(types); i++) {
		if (strcmp(dot + 1, types[i][0]) == 0) {
			*dot = 0;
			return types[i][1] ? types[i][1] : types[i][0];
		}
	}
	return NULL;
}

static bool read_name(struct ingestion *in, struct error *err)
{
	char *rest = in->name = mem_string(given(in, "name") ? given(in, "name") : "");
	char *service = text_trim(strsep(&rest, "{"));
	if (rest && !text_ends_with(rest = text_trim(rest), "}"))
		return error_set(err, EINVAL, "name: it lacks its }, as in " NAME_EXAMPLE);
	if (!*service)
		return error_set(err, EINVAL, "name: give a service, as in " NAME_EXAMPLE);
	in->how.type = take_type(service);
	vec_push(&in->how.labels, (struct adopt_label){ "service_name", service });
	if (rest)
		rest[strlen(rest) - 1] = 0;
	for (char *value; (value = strsep(&rest, ","));) {
		char *key = text_trim(strsep(&value, "="));
		if (!*key && !value)
			continue;
		if (!*key || !value)
			return error_set(err, EINVAL,
					 "name: \"%.64s\" is not key=value, as in " NAME_EXAMPLE,
					 value ? value : key);
		vec_push(&in->how.labels, (struct adopt_label){ key, text_trim(value) });
	}
	return true;
}

// A Unix time, whose unit shows in its length; or "now", or "now-1m".
static bool read_time(const struct ingestion *in, const char *name, int64_t *time,
		      struct error *err)
{
	const char *text = given(in, name);
	if (!text)
		return true;
	size_t digits = strlen(text);
	int64_t unit = digits <= 10   ? SECOND
		       : digits <= 13 ? MILLISECOND
		       : digits <= 16 ? MICROSECOND
				      : 1;
	bool ok = units_parse_integer(text, time, err)
			  ? !__builtin_mul_overflow(*time, unit, time)
			  : units_parse_time(text + (text_starts_with(text, "now-") ? 4 : 0),
					     in->how.now, time, err);
	return (ok && *time >= 0) ||
	       error_set(err, EINVAL, "%s: \"%.64s\" is not a Unix time", name, text);
}

static bool read_parameters(struct ingestion *in, struct error *err)
{
	struct adoption *how = &in->how;
	int64_t from = 0, until = 0;
	if (!read_name(in, err) || !read_time(in, "from", &from, err) ||
	    !read_time(in, "until", &until, err))
		return false;
	if (until && until < from)
		return error_set(err, EINVAL, "until is before from");
	how->usual_start = from ? from : until;
	how->usual_duration = from && until ? until - from : 0;

	const char *rate = given(in, "sampleRate"), *units = given(in, "units");
	if (rate && (!units_parse_integer(rate, &how->frequency, err) || how->frequency < 0 ||
		     how->frequency > ADOPT_MAX_FREQUENCY))
		return error_set(err, EINVAL,
				 "sampleRate: \"%.64s\" is not a number of Hz up to %d", rate,
				 ADOPT_MAX_FREQUENCY);
	if (!how->type)
		how->type = units && strcmp(units, "samples") != 0 ? units : "cpu";
	return true;
}

static bool check_format(const struct ingestion *in, struct error *err)
{
	static const char *const others[] = { "jfr", "trie", "tree", "speedscope" };
	const char *format = given(in, "format"), *type = in->request->head.content_type;
	if (type && text_starts_with(type, "binary/octet-stream+"))
		format = strchr(type, '+') + 1;
	for (size_t i = 0; format && i < ARRAY_SIZE(others); i++)
		if (strcmp(format, others[i]) == 0)
			return error_set(err, EINVAL,
					 "format: %s is not read; send pprof, folded or lines",
					 format);
	return true;
}

// In the format "lines", each is one sample.
static bool count_lines(struct buf *body, struct error *err)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	text_append_decoded(&text, (uint8_t *)buf_text(body), body->size);
	if (strlen(buf_text(&text)) != text.size)
		return error_set(err, EBADMSG, "the lines are not text");
	body->size = 0;
	buf_puts(body, "none 0\n"); // So that a number at the end of each name is no second count.
	for (char *rest = buf_text(&text), *line; (line = strsep(&rest, "\n"));)
		if (*text_trim(line))
			buf_printf(body, "%s 1\n", line);
	return true;
}

static bool mentions(struct multipart_part part, const char *text)
{
	return part.data && memmem(part.data, part.size, text, strlen(text));
}

static bool read_form(struct ingestion *in, struct multipart_part *profile, struct error *err)
{
	const char *type = in->request->head.content_type;
	struct multipart_part config, previous;
	if (!multipart_find(type, &in->body, "profile", profile, err) ||
	    !multipart_find(type, &in->body, "sample_type_config", &config, err) ||
	    !multipart_find(type, &in->body, "prev_profile", &previous, err))
		return false;
	if (previous.data)
		return error_set(err, EINVAL,
				 "prev_profile is not read; a newer SDK sends differences");
	// Only the names to display tell these two apart.
	in->how.family = mentions(config, "\"mutex_")	? "mutex"
			 : mentions(config, "\"block_") ? "block"
							: NULL;
	return profile->data || error_set(err, EINVAL, "the form has no part named profile");
}

static bool ingest(struct intake *intake, struct ingestion *in, struct error *err)
{
	if (!check_format(in, err) || !read_parameters(in, err) ||
	    !connect_body(in->request, INTAKE_MAX_PLAIN, &in->body, err))
		return false;
	const char *format = given(in, "format");
	if (format && strcmp(format, "lines") == 0 && !count_lines(&in->body, err))
		return false;
	struct multipart_part profile = { in->body.data, in->body.size };
	if (multipart_recognize(in->request->head.content_type) && !read_form(in, &profile, err))
		return false;
	const char *service = in->how.labels.items[0].value;
	return intake_add(intake, profile.data, profile.size, service, &in->how, err);
}

void pyroscope_ingest(void *context, const struct server_request *request,
		      struct server_reply *reply)
{
	struct error err;
	SCOPED(ingestion_deinit)
	struct ingestion in = { request, { .now = clock_wall(), .arrival_counts = true } };
	struct intake *intake = intake_begin(context, request, reply, false);
	intake_end(intake, ingest(intake, &in, &err) ? NULL : &err);
}
