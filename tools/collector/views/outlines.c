#include "tools/collector/views/outlines.h"

#include <ctype.h>

#include "profile/waits.h"
#include "tools/collector/json.h"

struct relay {
	store_profile_visitor *visit;
	void *context;
};

static bool relay_without_samples(void *context, struct profile *outline, struct error *err)
{
	const struct relay *relay = context;
	outline->samples.count = 0;
	return relay->visit(relay->context, outline, err);
}

bool outlines_scan(const struct query *query, store_profile_visitor *visit, void *context,
		   struct error *err)
{
	if (!view_needs_whole_waits(&query->view) &&
	    !(query->keep && strstr(query->keep, WAIT_WAKER)))
		return query_scan_outlines(query, visit, context, err);
	if (!query_scan_outlines(query, relay_without_samples, &(struct relay){ visit, context },
				 err))
		return false;
	struct query whole = *query;
	whole.view.drop_series = true;
	SCOPED(profile_release) struct profile *merged = query_merge(&whole, err);
	if (!merged)
		return false;
	// The outlines have told all but the samples.
	merged->start = merged->end = 0;
	merged->spans.count = merged->gaps.count = merged->losses.count = 0;
	return visit(context, merged, err);
}

static void append_quoted(struct buf *out, const char *text)
{
	buf_puts(out, "\"");
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			buf_puts(out, "\\");
		buf_append(out, text, 1);
	}
	buf_puts(out, "\"");
}

void outlines_add_term(struct buf *selector, const char *key, const char *value)
{
	const char *end = key;
	while (isalnum((unsigned char)*end) || *end == '_' || *end == '.')
		end++;
	buf_puts(selector, selector->size ? "," : "");
	if (*end)
		append_quoted(selector, key);
	else
		buf_puts(selector, key);
	buf_puts(selector, "=");
	append_quoted(selector, value);
}

void outlines_write_select(struct buf *out, struct buf *selector)
{
	SCOPED(mem_release) char *text = mem_printf("{%s}", buf_text(selector));
	json_text(out, "select", text);
}
