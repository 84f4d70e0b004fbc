// Makes the answer to one request, on a worker.
#include <errno.h>
#include <malloc.h>

#include "agent/trigger/extract.h"
#include "agent/trigger/shelf.h"
#include "agent/trigger/state.h"
#include "profile/snapshot.h"

#define BYTES_TO_TRIM (4 * MIB) // After a larger answer, freed memory goes back to the kernel.

// Even a window of which the history has nothing says whose it is.
static void label(const struct config *config, struct profile *profile)
{
	if (!profile->labels)
		profile->labels = profile_label_with(profile, 0, "host", config->host);
}

static struct profile *make(struct trigger *t, struct ticket *ticket, struct error *err)
{
	if (ticket->abandoned) {
		error_format(err, ECANCELED, "the caller has left");
		return NULL;
	}
	struct profile *profile = extract_window(t->history, ticket->window, ticket->selector,
						 (size_t)t->config->snapshot_memory, err);
	if (!profile)
		return NULL;
	label(t->config, profile);
	profile->name = profile_string(profile, ticket->name);
	profile->reason = profile_string(profile, ticket->reason);
	if (ticket->burst_notice.size)
		profile_add_notice(profile, buf_text(&ticket->burst_notice));
	if (ticket->off_cpu_notice)
		profile_add_notice(profile, ticket->off_cpu_notice);
	if (ticket->cut_short)
		profile_add_notice(profile, "the agent ended before the window did");
	return profile;
}

static void keep(struct trigger *t, struct ticket *ticket, struct profile *profile)
{
	if (!t->destinations) {
		shelf_store(t->shelf, profile);
		return;
	}
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	struct error err;
	if (!snapshot_encode(profile, &bytes, &err) ||
	    !(ticket->copy = snapshot_decode(bytes.data, bytes.size, SNAPSHOT_MAX_MEMORY, &err)))
		log_warning("the snapshot \"%s\" is not kept: %s", ticket->name, err.text);
}

void ticket_answer(struct trigger *t, struct ticket *ticket)
{
	int64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	struct error err = { 0 };
	struct profile *profile = make(t, ticket, &err);
	bool large = profile && profile_bytes(profile) > BYTES_TO_TRIM;
	ticket->failed = !profile;
	if (profile && ticket->keep)
		keep(t, ticket, profile);
	ticket->caller.answer(ticket->caller.context, profile, &err);
	if (large)
		malloc_trim(0);
	ticket->cpu = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
}
