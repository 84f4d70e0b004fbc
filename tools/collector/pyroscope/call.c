#include "tools/collector/pyroscope/call.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/measure.h"

#define USUAL_RANGE DAY
#define LATEST ((INT64_C(1) << 62) / MILLISECOND - 1)

// query_serve() passes on a request and no context, so a copy of the request carries one.
struct served {
	struct server_request request;
	const ProtobufCMessageDescriptor *type;
	call_answer *answer;
};

static bool run(struct query *query, struct server_reply *reply, struct error *err)
{
	const struct served *served = (const struct served *)query->request;
	struct call call = { query, reply };
	const void *in =
		connect_read(query->request, served->type, CALL_MAX_BODY, &call.store, err);
	const void *out = in ? served->answer(&call, in, err) : NULL;
	bool ok = out && connect_write(query->request, out, reply, err);
	message_store_deinit(&call.store);
	selector_destroy(call.selector);
	query->view.selector = NULL;
	if (ok || err->code != ENOTSUP)
		return ok;
	server_reply_line(reply, 501, "%s", err->text);
	return true;
}

void call_serve(void *context, const struct server_request *request, struct server_reply *reply,
		const ProtobufCMessageDescriptor *type, call_answer *answer)
{
	struct served served = { *request, type, answer };
	served.request.arguments.count = 0;
	query_serve(context, &served.request, reply, (const char *[]){ NULL }, run);
	connect_finish(reply);
}

static bool set_selector(struct call *call, const char *text, struct error *err)
{
	// These say which type is meant, and every type has the same labels here.
	static const char *const of_types[] = {
		"__profile_type__", "__name__",	       "__type__", "__unit__",
		"__period_type__",  "__period_unit__", NULL
	};
	SCOPED(selector_release) struct selector *theirs = selector_create(text, err);
	if (!theirs)
		return false;
	SCOPED(mem_release) char *ours = selector_text_renamed(theirs, of_types, call_label);
	selector_destroy(call->selector);
	call->query->view.selector = call->selector = ours ? selector_create(ours, err) : NULL;
	return !ours || call->selector;
}

bool call_select(struct call *call, const char *selector, int64_t start, int64_t end,
		 struct error *err)
{
	struct query *query = call->query;
	if (start < 0 || end < 0 || start > LATEST || (end && end < start))
		return error_set(err, EINVAL,
				 "start and end must be Unix milliseconds, in that order");
	query->view.until = end ? (MIN(end, LATEST) + 1) * MILLISECOND
				: MAX(query->now, (start + 1) * MILLISECOND);
	query->view.since = MAX(start || end ? start * MILLISECOND : query->now - USUAL_RANGE, 1);
	return set_selector(call, selector, err);
}

bool call_check_stacks(const Querier__StackSelector *selector, struct error *err)
{
	return !selector || (!selector->n_callsite && !selector->base.n_unknown_fields) ||
	       error_set(err, ENOTSUP, "this server cannot select stacks by their frames");
}

char *call_text(struct call *call, const char *text)
{
	return arena_copy(&call->store.arena, text, strlen(text));
}

const char *call_label(const char *name)
{
	return strcmp(name, "service_name") == 0 || strcmp(name, "__service_name__") == 0
		       ? "service"
		       : name;
}

// An event whose type starts with `prefix` belongs to that family.
static const struct family {
	const char *prefix, *name, *period_type, *period_unit;
	bool cut; // Pyroscope's name for the type lacks the prefix.
} families[] = {
	{ "alloc_", "memory", "space", "bytes" },
	{ "inuse_", "memory", "space", "bytes" },
	{ "mutex_", "mutex", "contentions", "count", true },
	{ "block_", "block", "contentions", "count", true },
	{ "goroutine", "goroutines", "goroutine", "count" },
};

Querier__Type *call_type(struct call *call, const struct profile *profile, uint32_t event)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	measure_append_type(profile, event, &text);
	Querier__Type *type = message_create(&call->store.arena, &querier__type__descriptor);
	type->name = type->sampletype = type->periodtype = call_text(call, buf_text(&text));
	type->sampleunit = type->periodunit =
		call_text(call, profile_text(profile, profile->events.items[event].unit));
	for (char *at = type->sampleunit; (at = strchr(at, ':'));)
		*at = '_';
	if (measure_is_cpu_time(profile, event))
		type->name = call_text(call, "process_cpu");
	for (const struct family *f = families; f < families + ARRAY_SIZE(families); f++) {
		if (!text_starts_with(buf_text(&text), f->prefix))
			continue;
		type->name = call_text(call, f->name);
		type->sampletype += f->cut ? strlen(f->prefix) : 0;
		type->periodtype = call_text(call, f->period_type);
		type->periodunit = call_text(call, f->period_unit);
	}
	text.size = 0;
	buf_printf(&text, "%s:%s:%s:%s:%s", type->name, type->sampletype, type->sampleunit,
		   type->periodtype, type->periodunit);
	type->id = call_text(call, buf_text(&text));
	return type;
}

const char *call_event(struct call *call, const char *id, struct error *err)
{
	char *rest = call_text(call, id), *name = strsep(&rest, ":"), *type = strsep(&rest, ":");
	if (!rest || !*type) {
		error_format(err, EINVAL,
			     "\"%.100s\" is not a profile type, such as "
			     "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
			     id);
		return NULL;
	}
	for (const struct family *f = families; f < families + ARRAY_SIZE(families); f++) {
		if (f->cut && strcmp(name, f->name) == 0 && strcmp(name, type) != 0) {
			type[-1] = '_';
			return name;
		}
	}
	return type;
}
