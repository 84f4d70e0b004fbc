// Snapshots on demand. Every function here may be called from any thread, and none waits. A request
// holds no thread while its window lasts, and those that overlap share perf's rotations.
//
// Errors' codes: EINVAL for a wrong request, EBUSY past a limit on requests or spans, EAGAIN while
// the agent is starting or ending, ENOENT for a span that is not open, ECANCELED for a caller that
// has left.
#pragma once

#include "agent/trigger/request.h"
#include "profile/profile.h"

struct trigger;

struct trigger_caller {
	// Called once, on one of the trigger's threads, perhaps before the call that asked has
	// returned. It takes the profile, or has NULL and *err. It may encode, but must not wait.
	// Every request is answered before the agent's loop ends.
	void (*answer)(void *context, struct profile *profile, const struct error *err);
	// Or NULL. Asked now and then on the loop's thread, and never during or after answer().
	bool (*has_left)(void *context);
	void *context;
};

// The request is borrowed for this call only. If it returns false, the caller is not called.
bool trigger_ask(struct trigger *trigger, const struct trigger_request *request,
		 struct trigger_caller caller, struct error *err);

// A span that is already open under `key` ends here, and the new one takes its place.
bool trigger_start_span(struct trigger *trigger, const char *name, const char *key,
			struct error *err);
// As trigger_ask(), for the span's time. `select` may be NULL.
bool trigger_stop_span(struct trigger *trigger, const char *key, const char *select,
		       struct trigger_caller caller, struct error *err);
