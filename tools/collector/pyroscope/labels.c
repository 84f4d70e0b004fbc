// The calls that list things: ProfileTypes, LabelNames and LabelValues.
#include <errno.h>

#include "base/text.h"
#include "tools/collector/pyroscope/call.h"
#include "tools/collector/pyroscope/handlers.h"
#include "tools/collector/views/labels.h"
#include "tools/collector/views/tally.h"

#define MAX_MATCHERS 16
#define MAX_VALUES 100000

static int compare_types(const void *left, const void *right)
{
	return strcmp((*(Querier__Type *const *)left)->id, (*(Querier__Type *const *)right)->id);
}

static const void *answer_types(struct call *call, const void *message, struct error *err)
{
	const Querier__TypesRequest *in = message;
	SCOPED(tally_deinit) struct tally tally = { 0 };
	if (!call_select(call, "", in->start, in->end, err) || !tally_run(&tally, call->query, err))
		return NULL;
	const struct profile *sums = tally.summary.profile;
	struct arena *arena = &call->store.arena;
	Querier__TypesReply *out = message_create(arena, &querier__types_reply__descriptor);
	message_reserve(arena, out, profiletypes, sums->samples.count);
	vec_each(sum, &sums->samples) {
		Querier__Type *type = call_type(call, sums, sum->event);
		bool listed = false; // CPU time goes by several names.
		for (size_t i = 0; i < out->n_profiletypes; i++)
			listed = listed || compare_types(&type, &out->profiletypes[i]) == 0;
		if (!listed)
			message_add(out, profiletypes, type);
	}
	qsort(out->profiletypes, out->n_profiletypes, sizeof(void *), compare_types);
	return out;
}

static void add_name(struct strtab *found, const char *name)
{
	if (*name && found->entries.count < MAX_VALUES)
		strtab_add(found, name, strlen(name));
}

static bool find_names(struct call *call, struct strtab *found, struct error *err)
{
	SCOPED(label_names_deinit) struct label_names names = { 0 };
	if (!label_names_find(&names, call->query, err))
		return false;
	vec_each(name, &names.list)
		add_name(found, strcmp(*name, "service") == 0 ? "service_name" : *name);
	return true;
}

static bool find_values(struct call *call, const char *label, struct strtab *found,
			struct error *err)
{
	const char *keys[] = { call_label(label), NULL };
	SCOPED(tally_deinit) struct tally tally = { keys };
	if (!tally_run(&tally, call->query, err))
		return false;
	vec_each(group, &tally.groups)
		add_name(found, tally_value(&tally, group, 0));
	return true;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

// With no name, it lists the labels themselves.
static const void *list(struct call *call, const Querier__ValuesRequest *in, struct error *err)
{
	SCOPED(strtab_deinit) struct strtab found = { 0 };
	if (in->n_matchers > MAX_MATCHERS) {
		error_format(err, EINVAL, "there are more than the limit of %d matchers",
			     MAX_MATCHERS);
		return NULL;
	}
	for (size_t i = 0; i < MAX(in->n_matchers, 1); i++)
		if (!call_select(call, in->n_matchers ? in->matchers[i] : "", in->start, in->end,
				 err) ||
		    !(in->name ? find_values(call, in->name, &found, err)
			       : find_names(call, &found, err)))
			return NULL;
	struct arena *arena = &call->store.arena;
	Querier__NamesReply *out = message_create(arena, &querier__names_reply__descriptor);
	message_reserve(arena, out, names, found.entries.count);
	vec_each(name, &found.entries)
		message_add(out, names, call_text(call, name->data));
	qsort(out->names, out->n_names, sizeof(*out->names), compare_names);
	return out;
}

static const void *answer_names(struct call *call, const void *message, struct error *err)
{
	const Querier__NamesRequest *in = message;
	Querier__ValuesRequest all = { .n_matchers = in->n_matchers,
				       .matchers = in->matchers,
				       .start = in->start,
				       .end = in->end };
	return list(call, &all, err);
}

static const void *answer_values(struct call *call, const void *message, struct error *err)
{
	const Querier__ValuesRequest *in = message;
	if (*in->name && text_is_clean(in->name, strlen(in->name)))
		return list(call, in, err);
	error_format(err, EINVAL, "name: give a label's name, such as service_name");
	return NULL;
}

void pyroscope_types(void *context, const struct server_request *request,
		     struct server_reply *reply)
{
	call_serve(context, request, reply, &querier__types_request__descriptor, answer_types);
}

void pyroscope_label_names(void *context, const struct server_request *request,
			   struct server_reply *reply)
{
	call_serve(context, request, reply, &querier__names_request__descriptor, answer_names);
}

void pyroscope_label_values(void *context, const struct server_request *request,
			    struct server_reply *reply)
{
	call_serve(context, request, reply, &querier__values_request__descriptor, answer_values);
}
