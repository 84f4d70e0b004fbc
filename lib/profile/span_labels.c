#include "profile/span_labels.h"

#include "profile/selector.h"

static int compare_edges(const void *a, const void *b)
{
	const struct span_edge *x = a, *y = b;
	return x->host != y->host ? COMPARE((uintptr_t)x->host, (uintptr_t)y->host)
				  : COMPARE(x->time, y->time);
}

// A merge may have moved every sample to the start, after labelling them.
static bool has_times(const struct profile *profile)
{
	if (profile->kind != PROFILE_MERGED)
		return true;
	vec_each(sample, &profile->samples)
		if (sample->time != profile->start)
			return true;
	return false;
}

struct span_labels span_labels_over(const struct profile *profile)
{
	struct span_labels labels = { profile };
	if (!profile->spans.count || !has_times(profile))
		return labels;
	const char *usual = profile_label_value(profile, profile->labels, "host");
	for (size_t i = 0; i < MIN(profile->spans.count, SPAN_LABELS_MAX); i++) {
		const struct profile_span *span = &profile->spans.items[i];
		const char *host = profile_label_value(profile, span->labels, "host");
		host = host ? host : usual;
		vec_push(&labels.hosts, host);
		vec_push(&labels.edges, (struct span_edge){ host, span->start });
		vec_push(&labels.edges, (struct span_edge){ host, span->end });
	}
	vec_sort(&labels.edges, compare_edges);
	return labels;
}

void span_labels_deinit(struct span_labels *labels)
{
	vec_each(edge, &labels->edges)
		free(edge->value);
	vec_free(&labels->edges);
	vec_free(&labels->hosts);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// Names that would make it longer than a string may be are left out.
static char *join_names(const struct span_labels *labels, const struct span_edge *edge)
{
	const struct profile *profile = labels->profile;
	SCOPED(map_deinit) struct map seen = { 0 };
	VEC(const char *) names = { 0 };
	size_t room = PROFILE_MAX_STRING + strlen(SPAN_SEPARATOR);
	for (size_t i = 0; i < labels->hosts.count; i++) {
		const struct profile_span *span = &profile->spans.items[i];
		size_t size =
			profile->strings.entries.items[span->name].size + strlen(SPAN_SEPARATOR);
		if (labels->hosts.items[i] != edge->host || span->start > edge->time ||
		    span->end <= edge->time || !span->name || size > room ||
		    map_get(&seen, span->name))
			continue;
		map_put(&seen, span->name, 1);
		vec_push(&names, profile_text(profile, span->name));
		room -= size;
	}
	vec_sort(&names, compare_names);
	SCOPED(buf_deinit) struct buf text = { 0 };
	vec_each(name, &names)
		buf_printf(&text, "%s%s", text.size ? SPAN_SEPARATOR : "", *name);
	vec_free(&names);
	return mem_string(buf_text(&text));
}

const char *span_labels_find(struct span_labels *labels, const struct profile_sample *sample,
			     int64_t *until)
{
	const struct profile *profile = labels->profile;
	*until = INT64_MAX;
	if (!labels->edges.count || profile_label_value(profile, sample->labels, SPAN_LABEL))
		return NULL;
	char scratch[16];
	struct span_edge wanted = { selector_sample_label(profile, sample->thread, sample->labels,
							  "host", scratch),
				    sample->time };
	size_t low = 0, high = labels->edges.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_edges(&labels->edges.items[middle], &wanted) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < labels->edges.count && labels->edges.items[low].host == wanted.host)
		*until = labels->edges.items[low].time;
	if (!low || labels->edges.items[low - 1].host != wanted.host)
		return NULL;
	struct span_edge *edge = &labels->edges.items[low - 1];
	if (!edge->value)
		edge->value = join_names(labels, edge);
	return *edge->value ? edge->value : NULL;
}
