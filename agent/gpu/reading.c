#include "agent/gpu/reading.h"

#include <errno.h>

#include "base/hash.h"
#include "base/text.h"

// NULL if no whole text is left.
static const char *take(const char **at, const char *end)
{
	const char *text = *at, *nul = memchr(text, 0, end - text);
	if (nul)
		*at = nul + 1;
	return nul ? text : NULL;
}

static int compare_pairs(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool gpu_reading_parse(const struct gpu_record *record, const char *text, struct gpu_reading *out)
{
	*out = (struct gpu_reading){ *record };
	const char *end = text + record->text_size;
	const char **fixed[] = { &out->name, &out->unit, &out->help, &out->process, &out->cgroup };
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (!(*fixed[i] = take(&text, end)))
			return false;
	size_t count = 0;
	while (text < end && count < GPU_MAX_LABELS) {
		const char *key = take(&text, end), *value = take(&text, end);
		if (!value)
			return false;
		if (!*value) // As good as none, in a snapshot and to Prometheus.
			continue;
		out->labels[2 * count] = key;
		out->labels[2 * count++ + 1] = value;
	}
	qsort(out->labels, count, 2 * sizeof(*out->labels), compare_pairs);
	return text == end;
}

static bool is_identifier(const char *text)
{
	return *text >= 'a' && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

static bool is_clean(const char *text)
{
	return text_is_clean(text, strlen(text));
}

static bool is_among(const char *text, const char *const *texts)
{
	while (*texts && strcmp(*texts, text) != 0)
		texts++;
	return *texts;
}

static bool check_labels(const char *const *labels, struct error *err)
{
	static const char *const ours[] = { "gpu",    "vendor", "model", "pci",	 "pid", "process",
					    "cgroup", "thread", "tid",	 "host", NULL };
	for (const char *const *pair = labels; *pair; pair += 2) {
		if (!is_identifier(pair[0]))
			return error_set(err, EINVAL,
					 "the keys of labels must match [a-z][a-z0-9_]*");
		if (is_among(pair[0], ours))
			return error_set(err, EINVAL, "the label %s is the agent's to give",
					 pair[0]);
		if (pair[2] && strcmp(pair[0], pair[2]) == 0)
			return error_set(err, EINVAL, "it has the label %s twice", pair[0]);
		if (!is_clean(pair[1]))
			return error_set(err, EINVAL, "the label %s is not printable UTF-8",
					 pair[0]);
	}
	return true;
}

bool gpu_reading_check(const struct gpu_reading *reading, struct error *err)
{
	static const char *const ours[] = { "perfsnap_gpu_restarts_total",
					    "perfsnap_gpu_failed_reads_total",
					    "perfsnap_gpu_fallback_reads_total",
					    "perfsnap_gpu_dropped_readings_total", NULL };
	if (!is_identifier(reading->name) || !is_identifier(reading->unit))
		return error_set(err, EINVAL, "its name and unit must match [a-z][a-z0-9_]*");
	SCOPED(mem_release) char *metric = gpu_reading_metric(reading);
	if (text_starts_with(metric, "perfsnap_agent_") || is_among(metric, ours))
		return error_set(err, EINVAL, "that name is kept for the agent's own metrics");
	if (!is_clean(reading->help) || !is_clean(reading->process) || !is_clean(reading->cgroup))
		return error_set(err, EINVAL, "its description is not printable UTF-8");
	return check_labels(reading->labels, err);
}

uint64_t gpu_reading_key(const struct gpu_reading *reading, uint32_t gpu)
{
	uint64_t key = hash_u64((uint64_t)gpu << 32 | reading->record.pid);
	key = hash_u64(key ^ hash_bytes(reading->name, strlen(reading->name)));
	for (const char *const *text = reading->labels; *text; text++)
		key = hash_u64(key ^ hash_bytes(*text, strlen(*text)));
	return key;
}

char *gpu_reading_metric(const struct gpu_reading *reading)
{
	bool plain = strcmp(reading->unit, "count") == 0;
	return mem_printf("perfsnap_%s%s%s%s", reading->name, plain ? "" : "_",
			  plain ? "" : reading->unit,
			  reading->record.flags & GPU_CUMULATIVE ? "_total" : "");
}
