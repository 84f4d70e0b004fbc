// Pyroscope's Push call: series of labels, each with pprofs.
#include <errno.h>

#include "push.pb-c.h"
#include "tools/collector/pyroscope/connect.h"
#include "tools/collector/pyroscope/handlers.h"
#include "tools/collector/pyroscope/intake.h"

#define MAX_PROFILES 1000
#define MAX_TIME (30 * SECOND)

static void describe(const Push__Series *series, struct adoption *how)
{
	how->labels.count = 0;
	how->family = how->type = NULL;
	for (size_t i = 0; i < series->n_labels; i++) {
		const Push__Label *label = series->labels[i];
		vec_push(&how->labels, (struct adopt_label){ label->name, label->value });
		if (strcmp(label->name, "__name__") != 0)
			continue;
		how->family = label->value;
		how->type = strcmp(label->value, "process_cpu") == 0 ? "cpu" : NULL;
	}
}

// A damaged profile costs only itself. Its error is the call's, if nothing worse happens.
static bool add_all(const struct collector *collector, struct intake *intake,
		    const Push__Request *push, struct adoption *how, struct error *err)
{
	size_t count = 0, number = 0;
	for (size_t i = 0; i < push->n_series; i++)
		count += push->series[i]->n_samples;
	if (count > MAX_PROFILES)
		return error_set(err, EFBIG, "it has more than the limit of %d profiles",
				 MAX_PROFILES);
	int64_t deadline = clock_monotonic() + MAX_TIME;
	bool ok = true;
	for (size_t i = 0; i < push->n_series; i++) {
		describe(push->series[i], how);
		for (size_t j = 0; j < push->series[i]->n_samples; j++) {
			const ProtobufCBinaryData *bytes = &push->series[i]->samples[j]->profile;
			struct error problem;
			if (collector->stopping || clock_monotonic() > deadline)
				return error_set(err, EAGAIN, "time ran out after %zu profiles",
						 number);
			number++;
			if (intake_add(intake, bytes->data, bytes->len, NULL, how, &problem))
				continue;
			bool goes_on = problem.code == EBADMSG;
			if (ok || !goes_on)
				error_format(err, problem.code, "profile %zu of %zu: %s", number,
					     count, problem.text);
			if (!goes_on)
				return false;
			ok = false;
		}
	}
	return ok;
}

void pyroscope_push(void *context, const struct server_request *request, struct server_reply *reply)
{
	struct error err;
	SCOPED(message_store_deinit) struct message_store store = { 0 };
	struct adoption how = { .now = clock_wall(), .arrival_counts = true };
	const Push__Request *push =
		connect_read(request, &push__request__descriptor, INTAKE_MAX_PLAIN, &store, &err);
	struct intake *intake = intake_begin(context, request, reply, true);
	intake_end(intake, push && add_all(context, intake, push, &how, &err) ? NULL : &err);
	vec_free(&how.labels);
}
