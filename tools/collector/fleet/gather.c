// Merges the answers to a trigger as they come, and delivers the result.
#include "tools/collector/fleet/state.h"

#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/snapshot.h"
#include "tools/collector/query.h"

#define MAX_NOTICES 16 // Of one answer.
#define HOSTS_PER_NOTICE 5
#define TIME_TO_HEAR (3 * SECOND) // That a node has connected to another collector.

static void stop_waiting(struct trigger *trigger, struct node *node)
{
	map_remove(&trigger->waiting, (uint64_t)node->session);
	poll_withdraw(node, trigger->id);
	node->awaited--;
}

static void note_problem(struct fleet *fleet, struct trigger *trigger, const char *host,
			 const char *problem)
{
	remarks_add(&trigger->problems, host, problem);
	trigger->unanswered++;
	fleet->unanswered++;
}

// A node that has the order may still answer after its polls have failed.
static const char *why_hopeless(const struct fleet *fleet, const struct trigger *trigger,
				const struct node *node, int64_t now)
{
	int64_t known = now - (fleet->relay ? TIME_TO_HEAR : 0);
	if (known >= trigger->began && !node_is_connected(node, known))
		vec_each(offered, &node->offered)
			if (*offered == trigger)
				return "not connected";
	if (!fleet->running)
		return "the collector stopped";
	return now >= trigger->deadline ? "timed out" : NULL;
}

bool trigger_is_complete(struct fleet *fleet, struct trigger *trigger, int64_t now)
{
	VEC(struct node *) lost = { 0 };
	map_each(slot, &trigger->waiting)
		if (why_hopeless(fleet, trigger, slot_pointer(slot), now))
			vec_push(&lost, slot_pointer(slot));
	vec_each(node, &lost) {
		note_problem(fleet, trigger, (*node)->host,
			     why_hopeless(fleet, trigger, *node, now));
		stop_waiting(trigger, *node);
	}
	vec_free(&lost);
	return !trigger->waiting.count && !trigger->merging;
}

// The trigger then stays until end_answer(). NULL if it does not wait for this session.
static struct trigger *begin_answer(struct fleet *fleet, int64_t session, int64_t order,
				    char host[FLEET_MAX_HOST + 1])
{
	FLEET_LOCKED(fleet);
	vec_each(at, &fleet->triggers) {
		struct trigger *trigger = *at;
		struct node *node = map_get_pointer(&trigger->waiting, (uint64_t)session);
		if (trigger->id != order || !node)
			continue;
		text_copy(host, FLEET_MAX_HOST + 1, node->host);
		stop_waiting(trigger, node);
		trigger->merging++;
		return trigger;
	}
	return NULL;
}

static void end_answer(struct fleet *fleet, struct trigger *trigger, const char *host,
		       const char *problem)
{
	FLEET_LOCKED(fleet);
	if (problem)
		note_problem(fleet, trigger, host, problem);
	else
		trigger->answered++;
	if (!--trigger->merging && !trigger->waiting.count)
		pthread_cond_signal(&fleet->changed);
}

static bool has_room(struct fleet *fleet, size_t bytes, struct error *err)
{
	FLEET_LOCKED(fleet);
	return fleet->trigger_bytes + bytes <= fleet->memory ||
	       error_set(err, EFBIG, "no room within the collector's --query-memory of %s",
			 units_size((int64_t)fleet->memory).text);
}

// Needs the trigger's merge_lock.
static bool merge_answer(struct fleet *fleet, struct trigger *trigger, const char *host,
			 struct profile *answer, struct error *err)
{
	// A merge that fails is spoilt, so what could fail it is checked first.
	if (merge_peek(trigger->merge)->events.count + answer->events.count > PROFILE_MAX_EVENTS)
		return error_set(err, EFBIG, "too many kinds of event");
	if (!has_room(fleet, profile_bytes(answer), err))
		return false;
	for (size_t i = 0; i < MIN(answer->notices.count, MAX_NOTICES); i++)
		remarks_add(&trigger->notices, host,
			    profile_text(answer, answer->notices.items[i]));
	answer->notices.count = 0;
	bool ok = merge_add(trigger->merge, answer, err);
	size_t bytes = profile_bytes(merge_peek(trigger->merge));
	FLEET_LOCKED(fleet);
	fleet->trigger_bytes += bytes - trigger->bytes;
	trigger->bytes = bytes;
	return ok;
}

static bool take_file(struct fleet *fleet, struct trigger *trigger, const char *host,
		      const void *file, size_t size, struct error *err)
{
	SCOPED(profile_release)
	struct profile *answer = snapshot_decode(file, size, STORE_MAX_DECODED, err);
	if (!answer)
		return error_wrap(err, "its snapshot cannot be read");
	pthread_mutex_lock(&trigger->merge_lock);
	bool ok = merge_answer(fleet, trigger, host, answer, err);
	pthread_mutex_unlock(&trigger->merge_lock);
	return ok;
}

bool trigger_take_answer(struct fleet *fleet, int64_t session, int64_t order, const void *file,
			 size_t size, const char *refusal)
{
	char host[FLEET_MAX_HOST + 1];
	struct trigger *trigger = begin_answer(fleet, session, order, host);
	if (!trigger)
		return false;
	struct error err;
	bool ok = refusal ? error_set(&err, EPROTO, "%s", refusal)
			  : take_file(fleet, trigger, host, file, size, &err);
	end_answer(fleet, trigger, host, ok ? NULL : err.text);
	return true;
}

bool fleet_answer(struct fleet *fleet, int64_t session, int64_t order, const struct buf *file,
		  const char *refusal, struct error *err)
{
	if (trigger_take_answer(fleet, session, order, file->data, file->size, refusal))
		return true;
	return fleet->relay ? relay_pass_answer(fleet, session, order, file, refusal, err)
			    : error_set(err, ENOENT, FLEET_NOT_AWAITED);
}

static struct profile *make_result(struct trigger *trigger)
{
	struct profile *result = merge_finish(trigger->merge);
	result->name = profile_string(result, trigger->name);
	result->reason = profile_string(result, trigger->reason);
	if (trigger->unanswered)
		profile_add_loss(result, "unanswered_nodes", trigger->unanswered);
	remarks_write(&trigger->problems, "no answer from ", SIZE_MAX, result);
	remarks_write(&trigger->notices, "", HOSTS_PER_NOTICE, result);
	return result;
}

// A store that fails must not cost the caller the snapshot too.
static bool keep(struct fleet *fleet, const struct trigger *trigger, struct profile *result,
		 struct buf *file, struct error *err)
{
	if (!trigger->answered) {
		SCOPED(buf_deinit) struct buf all = { 0 };
		vec_each(notice, &result->notices)
			buf_printf(&all, "%s%s", all.size ? "; " : "",
				   profile_text(result, *notice));
		return error_set(err, EHOSTUNREACH, "%s", buf_text(&all));
	}
	if (!snapshot_encode(result, file, err))
		return false;
	if (store_put(fleet->store, result, file, clock_wall(), &(bool){ false }, err)) {
		log_info("kept the snapshot \"%s\", from %zu of %zu nodes", trigger->name,
			 trigger->answered, trigger->answered + trigger->unanswered);
		return true;
	}
	error_prefix(err, "the collector could not keep the snapshot \"%s\"", trigger->name);
	log_error("%s", err->text);
	profile_add_notice(result, err->text);
	file->size = 0;
	return snapshot_encode(result, file, err);
}

void trigger_finish(struct fleet *fleet, struct trigger *trigger)
{
	SCOPED(profile_release) struct profile *result = make_result(trigger);
	SCOPED(buf_deinit) struct buf file = { 0 };
	struct error err;
	bool ok = keep(fleet, trigger, result, trigger->request ? &trigger->reply->body : &file,
		       &err);
	if (!ok)
		log_warning("the trigger \"%s\" failed: %s", trigger->name, err.text);
	if (trigger->request) {
		trigger->reply->content_type = SNAPSHOT_CONTENT_TYPE;
		if (!ok)
			query_fail(trigger->request, trigger->reply, &err);
		server_resume(trigger->request);
	}
	remarks_deinit(&trigger->problems);
	remarks_deinit(&trigger->notices);
	map_deinit(&trigger->waiting);
	pthread_mutex_destroy(&trigger->merge_lock);
	free(trigger->order);
	free(trigger->name);
	free(trigger->reason);
	free(trigger);
}
