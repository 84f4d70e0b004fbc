// Folded text as tools and editors write it: "frame;frame;frame COUNT" on each line.
#include <errno.h>
#include <jansson.h>
#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/measure.h"
#include "profile/readers.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define REPLACEMENT "\xef\xbf\xbd"

struct reader {
	struct profile *profile;
	size_t columns; // 2 for the output of difffolded.pl: "stack BEFORE AFTER".
	bool has_index, has_container; // gProfiler puts these fields before the process.
	long double carry[2], magnitude;
	bool rounded;
	VEC(uint32_t) frames;
	struct strtab names; // Each distinct frame as it was written...
	VEC(uint32_t) named_frames; // ...and the profile's frame for it.
	size_t good_lines, bad_lines;
};

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v';
}

// Takes the last word off the first *length bytes of a line, if it is a number.
static bool take_number(const char *line, size_t *length, long double *value)
{
	size_t start = *length;
	while (start && !is_blank(line[start - 1]))
		start--;
	const char *word = line + start;
	size_t size = *length - start;
	char *end;
	if (!start || !size || strspn(word, DIGITS "+-.eE") < size)
		return false;
	if (size < 19 && strspn(word, DIGITS) >= size)
		*value = (long double)strtoll(word, &end, 10);
	else
		*value = strtold(word, &end);
	if (end != word + size)
		return false;
	while (start && is_blank(line[start - 1]))
		start--;
	*length = start;
	return true;
}

// Finds the next line that is neither blank nor a comment, without its trailing blanks. Leading
// ones stay, because " 12" is twelve samples with no stack.
static const char *next_line(const char **rest, size_t *length, size_t *number)
{
	while (**rest) {
		// Files that were joined with cat have a BOM at each seam.
		const char *line =
			*rest + (text_starts_with(*rest, TEXT_BOM) ? strlen(TEXT_BOM) : 0);
		const char *end = strchrnul(line, '\n');
		*rest = *end ? end + 1 : end;
		++*number;
		while (end > line && is_blank(end[-1]))
			end--;
		*length = (size_t)(end - line);
		if (*length && line[strspn(line, BLANKS)] != '#')
			return line;
	}
	return NULL;
}

// A name may end in a number, so it takes every line to make a file one of two columns.
static size_t count_columns(const char *text)
{
	size_t length, number = 0, pairs = 0;
	long double value;
	for (const char *line; (line = next_line(&text, &length, &number));) {
		if (!take_number(line, &length, &value))
			continue;
		if (!take_number(line, &length, &value))
			return 1;
		pairs++;
	}
	return pairs ? 2 : 1;
}

static int64_t header_time(const json_t *header, const char *key)
{
	const char *text = json_string_value(json_object_get(header, key));
	struct error err;
	int64_t time;
	if (!text || !strchr(text, 'T'))
		return 0;
	SCOPED(mem_release) char *in_utc = mem_printf("%sZ", text);
	bool ok =
		units_parse_time(text, 0, &time, &err) || units_parse_time(in_utc, 0, &time, &err);
	return ok && time > 0 && time < READER_MAX_TOTAL ? time : 0;
}

// gProfiler's .col files start with "# {JSON}", which says what comes before the process.
static void read_header(struct reader *r, const char *text)
{
	const char *start = text + strspn(text, "#" BLANKS);
	size_t length = strcspn(start, "\n"), number = 0;
	if (*text != '#' || *start != '{' || length > FOLDED_MAX_LINE)
		return;
	json_auto_t *header = json_loadb(start, length, JSON_DECODE_INT_AS_REAL, NULL);
	if (!json_object_get(header, "start_time"))
		return;
	const json_t *metadata = json_object_get(header, "metadata");
	const json_t *indexed = json_object_get(header, "application_metadata_enabled");
	const json_t *arguments = json_object_get(metadata, "run_arguments");
	const char *version = json_string_value(json_object_get(arguments, "profile_api_version"));
	const char *line = next_line(&text, &length, &number);
	size_t digits = line ? strspn(line, DIGITS) : 0;
	r->has_index = indexed ? json_is_true(indexed) : digits && line[digits] == ';';
	r->has_container =
		(r->has_index || indexed || json_object_get(header, "container_names_enabled")) &&
		!(version && strcmp(version, "v1") == 0);

	struct profile *profile = r->profile;
	profile->labels = profile_label_with(
		profile, 0, "host", json_string_value(json_object_get(metadata, "hostname")));
	double frequency = json_number_value(json_object_get(arguments, "frequency"));
	SCOPED(mem_release) char *hertz = frequency >= 1 ? mem_printf("%.0f", frequency) : NULL;
	profile->attributes = profile_label_with(profile, 0, FOLDED_FREQUENCY, hertz);
	int64_t from = header_time(header, "start_time"), to = header_time(header, "end_time");
	if (from && from <= to) {
		profile->start = from;
		profile->end = to;
	}
}

// Takes the text before the next ";" off [*at, end).
static size_t take_field(const char **at, const char *end, const char **field)
{
	const char *stop = memchr(*at, ';', (size_t)(end - *at));
	*field = *at;
	*at = stop ? stop + 1 : end;
	return (size_t)((stop ? stop : end) - *field);
}

static uint32_t frame_named(struct reader *r, const char *name, size_t length)
{
	uint32_t id = strtab_add(&r->names, name, MIN(length, 2 * PROFILE_MAX_STRING));
	if (id == r->named_frames.count)
		vec_push(&r->named_frames, reader_named_frame(r->profile, name, length));
	return r->named_frames.items[id];
}

// Fills r->frames, and returns the thread.
static uint32_t read_frames(struct reader *r, const char *at, const char *end)
{
	struct profile *profile = r->profile;
	struct profile_process process = { 0 };
	const char *field;
	size_t length;
	while (at < end && is_blank(*at))
		at++;
	if (r->has_index)
		take_field(&at, end, &field);
	if (r->has_container && (length = take_field(&at, end, &field))) {
		struct profile_label label = { profile_string(profile, "container"),
					       profile_string_sized(profile, field, length) };
		process.labels = profile_label_set(profile, &label, 1);
	}
	length = take_field(&at, end, &field);
	process.name = reader_process_name(profile, profile_string_sized(profile, field, length));
	r->frames.count = 0;
	if (process.name)
		vec_push(&r->frames,
			 profile_named_frame(profile, profile_text(profile, process.name),
					     FRAME_MARKER));
	while (at < end) {
		if ((length = take_field(&at, end, &field)))
			vec_push(&r->frames, frame_named(r, field, length));
		// Only the two ends of so deep a stack are kept.
		if (r->frames.count == 3 * PROFILE_MAX_DEPTH)
			vec_remove(&r->frames, 1, PROFILE_MAX_DEPTH);
	}
	return profile_thread(
		profile, (struct profile_thread){ .process = profile_process(profile, process) });
}

// Returns what is wrong with the line, or NULL.
static const char *read_line(struct reader *r, const char *line, size_t length)
{
	long double values[2] = { 0 }, magnitude = r->magnitude;
	for (size_t i = 0; i < r->columns; i++) {
		if (!take_number(line, &length, &values[i]))
			return "does not end in a space and a count, such as 12 or 1.5";
		magnitude += fabsl(values[i]) + 1;
	}
	if (magnitude >= (long double)READER_MAX_TOTAL)
		return "takes the total past 2^62";
	r->magnitude = magnitude;
	struct profile_sample sample = { .time = r->profile->start,
					 .thread = read_frames(r, line, line + length) };
	sample.stack = reader_stack(r->profile, r->frames.items, r->frames.count,
				    (uint64_t)fabsl(values[0]));
	for (sample.event = 0; sample.event < r->columns; sample.event++) {
		sample.weight = measure_round(values[sample.event], &r->carry[sample.event]);
		r->rounded |= (long double)sample.weight != values[sample.event];
		sample.count = (uint64_t)llabs(sample.weight);
		if (sample.count)
			vec_push(&r->profile->samples, sample);
	}
	return NULL;
}

// Says where the reading had to guess or to change something.
static void add_notices(const struct reader *r, const char *text)
{
	struct profile *profile = r->profile;
	bool replaced = false;
	vec_each(name, &profile->strings.entries)
		replaced = replaced || strstr(name->data, REPLACEMENT);
	if (replaced && !strstr(text, REPLACEMENT))
		profile_add_notice(profile, "bytes that are not UTF-8 were replaced in names");
	if (r->rounded)
		profile_add_notice(profile, "fractional counts were rounded, keeping their total");
	if (r->columns == 2)
		profile_add_notice(profile, "every line ends in two numbers, which were read as "
					    "counts before and after");
}

static void reader_deinit(struct reader *r)
{
	vec_free(&r->frames);
	strtab_deinit(&r->names);
	vec_free(&r->named_frames);
}

bool folded_read(const char *text, size_t memory, struct profile *profile, struct error *err)
{
	SCOPED(reader_deinit) struct reader r = { profile, count_columns(text) };
	profile_event(profile, r.columns == 2 ? "after" : "samples", "count", 1);
	if (r.columns == 2)
		profile_event(profile, "before", "count", 1);
	read_header(&r, text);

	size_t length, number = 0;
	for (const char *line, *rest = text; (line = next_line(&rest, &length, &number));) {
		const char *problem = length > FOLDED_MAX_LINE ? "is longer than the limit of 16MiB"
							       : read_line(&r, line, length);
		if (problem && !r.bad_lines++)
			error_format(err, EBADMSG, "line %zu %s: \"%s%.*s\"", number, problem,
				     length > 48 ? "..." : "", (int)MIN(length, 48),
				     line + length - MIN(length, 48));
		r.good_lines += !problem;
		if (!reader_check_memory(profile, memory, err))
			return false;
	}
	add_notices(&r, text);
	if (r.bad_lines > r.good_lines)
		err->code = ENOMSG;
	else if (r.bad_lines > 1)
		error_prefix(err, "%zu lines were left out", r.bad_lines);
	return !r.bad_lines;
}
