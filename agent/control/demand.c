#include "agent/control/demand.h"

#include <errno.h>

#include "base/units.h"
#include "profile/output.h"
#include "profile/snapshot.h"
#include "profile/view.h"

#define DEFAULT_PPROF_FORWARD (30 * SECOND) // As in Go's net/http/pprof.

// A deferred request.
struct call {
	const struct server_request *request;
	struct server_reply *reply;
	bool pprof;
	struct view view; // What is asked of the answer's waits and GPUs.
	struct selector *selector; // The view's, or NULL.
	const char *event;
};

static void refuse(struct server_reply *reply, const struct error *err)
{
	static const struct {
		int code, status;
	} statuses[] = { { EINVAL, 400 }, { ENOENT, 404 }, { EFBIG, 413 },
			 { EBUSY, 429 },  { EAGAIN, 503 }, { ECANCELED, 503 } };
	int status = 500;
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		status = statuses[i].code == err->code ? statuses[i].status : status;
	reply->content_type = NULL;
	server_reply_line(reply, status, "%s", err->text);
	server_reply_header(reply, "X-Go-Pprof", "1"); // Or `go tool pprof` hides the text.
}

static bool encode(const struct call *call, const struct profile *profile, struct error *err)
{
	struct server_reply *reply = call->reply;
	if (!call->pprof) {
		reply->content_type = SNAPSHOT_CONTENT_TYPE;
		return snapshot_encode(profile, &reply->body, err);
	}
	const struct output_format *pprof = output_format_named("pprof", err);
	reply->content_type = "application/octet-stream";
	struct output_options options = { call->event,
					  .usual_event = view_usual_event(&call->view) };
	return pprof && pprof->write(profile, &options, &reply->body, err);
}

static bool view_and_encode(const struct call *call, const struct profile *profile,
			    struct error *err)
{
	if (!view_needs_times(&call->view))
		return encode(call, profile, err);
	SCOPED(profile_release) struct profile *part = view_apply(&call->view, profile, err);
	return part && encode(call, part, err);
}

static void answer(void *context, struct profile *profile, const struct error *err)
{
	struct call *call = context;
	struct error failure;
	if (!profile)
		refuse(call->reply, err);
	else if (!view_and_encode(call, profile, &failure))
		refuse(call->reply, &failure);
	server_resume(call->request);
	profile_destroy(profile);
	selector_destroy(call->selector);
	free(call);
}

static bool has_left(void *context)
{
	const struct call *call = context;
	return server_request_abandoned(call->request);
}

static struct trigger_caller defer(struct call call)
{
	server_defer(call.request);
	return (struct trigger_caller){ answer, has_left, mem_copy(&call, sizeof(call)) };
}

static bool read_seconds(const char *text, struct trigger_request *wanted, struct error *err)
{
	double seconds;
	if (!units_parse_real(text, &seconds, err) ||
	    !(seconds >= 0.001 && seconds * (double)SECOND <= (double)TRIGGER_MAX_FORWARD))
		return error_set(err, EINVAL, "seconds must be a number from 0.001 to %lld",
				 (long long)(TRIGGER_MAX_FORWARD / SECOND));
	wanted->forward = (int64_t)(seconds * (double)SECOND);
	return true;
}

static bool read_parameter(struct call *call, struct trigger_request *wanted, const char *name,
			   const char *value, int64_t now, struct error *err)
{
	const char *given = *value ? value : NULL;
	if (strcmp(name, "min_wait") == 0)
		return view_set_min_wait(&call->view, given, err) || error_wrap(err, "%s", name);
	if (strcmp(name, "while_waiting_in") == 0)
		return view_set_while_waiting_in(&call->view, given, err) ||
		       error_wrap(err, "%s", name);
	if (strcmp(name, "gpu") == 0)
		return view_set_gpu(&call->view, given, err) || error_wrap(err, "%s", name);
	if (strcmp(name, "gpu_threshold") == 0)
		return view_set_gpu_threshold(&call->view, given, err) ||
		       error_wrap(err, "%s", name);
	if (call->pprof && strcmp(name, "seconds") == 0)
		return read_seconds(value, wanted, err);
	if (!call->pprof || strcmp(name, "event") != 0)
		return trigger_request_set(wanted, name, value, now, err);
	call->event = given;
	return true;
}

static void ask(struct trigger *trigger, struct call call)
{
	struct trigger_request wanted = { 0 };
	struct trigger_caller caller = defer(call);
	struct call *kept = caller.context;
	struct error err;
	int64_t now = clock_wall();
	bool ok = true;
	vec_each(pair, &call.request->arguments)
		ok = ok && read_parameter(kept, &wanted, pair->name, pair->value, now, &err);
	ok = ok && view_check_gpu(&kept->view, "gpu", &err);
	// The rest of the job must come too, so a part of the selector waits for the view.
	SCOPED(mem_release) char *wide = NULL;
	if (ok && wanted.select && view_looks_at_jobs(&kept->view)) {
		kept->view.selector = kept->selector = selector_create(wanted.select, &err);
		ok = kept->selector;
		wanted.select = wide = view_wide_selector(&kept->view);
	}
	if (call.pprof && !wanted.forward && !wanted.last && !wanted.since && !wanted.until)
		wanted.forward = DEFAULT_PPROF_FORWARD;
	if (!ok || !trigger_ask(trigger, &wanted, caller, &err))
		answer(caller.context, NULL, &err);
}

void demand_snapshot(struct trigger *trigger, const struct server_request *request,
		     struct server_reply *reply)
{
	ask(trigger, (struct call){ request, reply });
}

void demand_pprof(struct trigger *trigger, const struct server_request *request,
		  struct server_reply *reply)
{
	ask(trigger, (struct call){ request, reply, .pprof = true, .view.drop_times = true });
}

// NULL for an empty one, too.
static const char *argument(const struct server_request *request, const char *name)
{
	const char *value = server_argument(request, name);
	return value && *value ? value : NULL;
}

// Returns the key, which by default is the name. NULL means *err is set.
static const char *read_span(const struct server_request *request, bool stopping, struct error *err)
{
	vec_each(pair, &request->arguments) {
		if (strcmp(pair->name, "name") == 0 || strcmp(pair->name, "key") == 0 ||
		    (stopping && strcmp(pair->name, "select") == 0))
			continue;
		error_format(err, EINVAL, "there is no parameter \"%.64s\", only %s", pair->name,
			     stopping ? "key, name and select" : "name and key");
		return NULL;
	}
	const char *name = argument(request, "name"), *key = argument(request, "key");
	if (name || (stopping && key))
		return key ? key : name;
	error_format(err, EINVAL, "the parameter %s is needed", stopping ? "key" : "name");
	return NULL;
}

void demand_start_span(struct trigger *trigger, const struct server_request *request,
		       struct server_reply *reply)
{
	struct error err;
	const char *key = read_span(request, false, &err);
	if (key && trigger_start_span(trigger, argument(request, "name"), key, &err))
		server_reply_line(reply, 200, "ok");
	else
		refuse(reply, &err);
}

void demand_stop_span(struct trigger *trigger, const struct server_request *request,
		      struct server_reply *reply)
{
	struct error err;
	struct trigger_caller caller = defer((struct call){ request, reply });
	const char *key = read_span(request, true, &err);
	if (!key || !trigger_stop_span(trigger, key, argument(request, "select"), caller, &err))
		answer(caller.context, NULL, &err);
}
