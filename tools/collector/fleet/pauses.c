// Pauses. Each is a note in the store under a digest of its selector, and an empty note ends it.
#include "tools/collector/fleet/state.h"

#include <errno.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "tools/collector/json.h"

#define TOPIC "pauses"
#define NOTE_VERSION 1
#define MAX_PAUSES 64
#define LONGEST (3650 * DAY)
#define MEMORY_OF_ENDED HOUR // For a collector whose clock is behind to write a later note.

static void pause_deinit(struct pause *pause)
{
	selector_destroy(pause->selector);
	free(pause->select);
	free(pause->reason);
}

void pause_list_deinit(pause_list *pauses)
{
	vec_each(pause, pauses)
		pause_deinit(pause);
	vec_free(pauses);
}

// Selectors that differ only in braces and in spaces between terms are one.
static bool pause_init(struct pause *pause, const char *select, struct error *err)
{
	*pause = (struct pause){ .selector = selector_create(select ? select : "", err) };
	if (!pause->selector) {
		err->code = EINVAL;
		return false;
	}
	SCOPED(mem_release) char *terms = selector_text_without(pause->selector, NULL);
	pause->select = terms ? mem_printf("{%s}", terms) : mem_string("");
	snprintf(pause->id, sizeof(pause->id), "%016" PRIx64,
		 (uint64_t)XXH64(pause->select, strlen(pause->select), 0));
	return true;
}

static bool read_note(void *context, const struct store_note *note, struct error *err)
{
	if (!note->size)
		return true;
	json_auto_t *root = json_loadb(note->data, note->size, 0, NULL);
	struct pause pause;
	if (member_number(root, "version") != NOTE_VERSION ||
	    !pause_init(&pause, member_text(root, "select"), err))
		return error_set(err, EIO, "the pause %.16s is damaged, or of a newer collector",
				 note->key);
	pause.reason = mem_string(member_text(root, "reason"));
	pause.since = note->written;
	pause.until = note->expires;
	vec_push((pause_list *)context, pause);
	return true;
}

static int compare_ages(const void *left, const void *right)
{
	const struct pause *a = left, *b = right;
	return COMPARE(a->since, b->since);
}

static bool are_same(const pause_list *a, const pause_list *b)
{
	bool same = a->count == b->count;
	for (size_t i = 0; same && i < a->count; i++)
		same = a->items[i].since == b->items[i].since &&
		       !strcmp(a->items[i].id, b->items[i].id);
	return same;
}

bool pauses_refresh(struct fleet *fleet, struct error *err)
{
	SCOPED(pause_list_deinit) pause_list pauses = { 0 };
	int64_t began = clock_monotonic();
	if (!store_list_notes(fleet->store, TOPIC, clock_wall(), read_note, &pauses, err))
		return false;
	vec_sort(&pauses, compare_ages);
	FLEET_LOCKED(fleet);
	if (began < fleet->pauses_read)
		return true;
	fleet->pauses_read = began;
	if (!are_same(&pauses, &fleet->pauses)) {
		pause_list old = fleet->pauses;
		fleet->pauses = pauses;
		pauses = old;
		fleet->pause_edition++;
	}
	polls_answer_due(fleet, clock_monotonic());
	return true;
}

void pauses_forget_old(struct fleet *fleet, int64_t now)
{
	for (size_t i = fleet->pauses.count; i--;) {
		if (fleet->pauses.items[i].until > now)
			continue;
		pause_deinit(&fleet->pauses.items[i]);
		vec_remove(&fleet->pauses, i, 1);
		fleet->pause_edition++;
	}
}

const struct pause *pause_of(const struct fleet *fleet, struct node *node)
{
	if (node->pause_edition == fleet->pause_edition)
		return node->pause;
	node->pause_edition = fleet->pause_edition;
	node->pause = NULL;
	vec_each(pause, &fleet->pauses)
		if ((!node->pause || pause->until >= node->pause->until) &&
		    node_labels_test(node->labels, pause->selector) == SELECTOR_YES)
			node->pause = pause;
	return node->pause;
}

// Needs the lock.
static void write_pause(const struct fleet *fleet, const struct pause *pause, struct buf *out)
{
	int64_t nodes = 0, paused = 0, now = clock_monotonic();
	map_each(slot, &fleet->nodes) {
		const struct node *node = slot_pointer(slot);
		if (node_counts(fleet, node, now) &&
		    node_labels_test(node->labels, pause->selector) == SELECTOR_YES) {
			nodes++;
			paused += node->paused;
		}
	}
	json_next(out);
	buf_puts(out, "{");
	json_text(out, "id", pause->id);
	json_text(out, "select", pause->select);
	json_text(out, "reason", pause->reason);
	json_whole(out, "since", pause->since);
	if (pause->until == INT64_MAX)
		buf_puts(out, ",\"until\":null");
	else
		json_whole(out, "until", pause->until);
	json_whole(out, "nodes", nodes);
	json_whole(out, "paused", paused);
	buf_puts(out, "}");
}

static void write_all(struct fleet *fleet, struct buf *out)
{
	FLEET_LOCKED(fleet);
	buf_puts(out, "\"pauses\":[");
	vec_each(pause, &fleet->pauses)
		write_pause(fleet, pause, out);
	buf_puts(out, "]}\n");
}

bool fleet_list_pauses(struct fleet *fleet, struct buf *out, struct error *err)
{
	if (!pauses_refresh(fleet, err))
		return false;
	buf_puts(out, "{");
	write_all(fleet, out);
	return true;
}

struct survey {
	struct pause *pause;
	size_t others;
};

static bool survey_note(void *context, const struct store_note *note, struct error *err)
{
	(void)err;
	struct survey *survey = context;
	if (strcmp(note->key, survey->pause->id) == 0)
		survey->pause->since = MAX(survey->pause->since, note->written + 1);
	else
		survey->others += note->size > 0;
	return true;
}

static bool keep(struct fleet *fleet, struct pause *pause, struct error *err)
{
	struct survey survey = { pause };
	if (!store_list_notes(fleet->store, TOPIC, pause->since, survey_note, &survey, err))
		return false;
	if (survey.others >= MAX_PAUSES)
		return error_set(err, EFBIG, "%d pauses are in force, which is the limit",
				 MAX_PAUSES);
	SCOPED(buf_deinit) struct buf data = { 0 };
	buf_puts(&data, "{");
	json_whole(&data, "version", NOTE_VERSION);
	json_text(&data, "select", pause->select);
	json_text(&data, "reason", pause->reason);
	buf_puts(&data, "}");
	struct store_note note = { TOPIC,	 pause->id, pause->since,
				   pause->until, data.data, data.size };
	return store_put_note(fleet->store, &note, err);
}

static bool check_selector(struct fleet *fleet, const struct selector *selector, struct error *err)
{
	FLEET_LOCKED(fleet);
	const char *key;
	for (size_t i = 0; (key = selector_key(selector, i)); i++)
		if (nodes_label_kind(fleet, key) == FLEET_PROCESS_LABEL &&
		    !nodes_have_label(fleet, key))
			return error_set(err, EINVAL,
					 "select: %.64s is a label of processes, and only whole "
					 "nodes can be paused",
					 key);
	map_each(slot, &fleet->nodes) {
		const struct node *node = slot_pointer(slot);
		if (node_labels_test(node->labels, selector) == SELECTOR_TOO_COSTLY)
			return error_set(err, EINVAL, FLEET_TOO_COSTLY);
	}
	return true;
}

bool fleet_pause(struct fleet *fleet, const char *select, const char *reason, const char *length,
		 struct buf *out, struct error *err)
{
	int64_t duration = 0;
	SCOPED(pause_deinit) struct pause pause = { 0 };
	if (!reason)
		return error_set(err, EINVAL, "reason: say why, for whoever finds the gap");
	if (!fleet_check_text("reason", reason, FLEET_MAX_REASON, err) ||
	    !fleet_read_duration("for", length, LONGEST, &duration, err) ||
	    !pause_init(&pause, select, err) ||
	    !fleet_check_text("select", pause.select, SELECTOR_MAX_BYTES, err) ||
	    !check_selector(fleet, pause.selector, err)) {
		err->code = EINVAL;
		return false;
	}
	pause.reason = mem_string(reason);
	pause.since = clock_wall();
	pause.until = duration ? pause.since + duration : INT64_MAX;
	if (!keep(fleet, &pause, err) || !pauses_refresh(fleet, err))
		return false;
	log_info("paused %s %s%s: %s", *pause.select ? pause.select : "the whole fleet",
		 duration ? "for " : "until it is resumed",
		 duration ? units_duration(duration).text : "", reason);
	FLEET_LOCKED(fleet);
	write_pause(fleet, &pause, out);
	buf_puts(out, "\n");
	return true;
}

static bool end_pause(struct fleet *fleet, const struct pause *pause, struct buf *out,
		      struct error *err)
{
	int64_t now = clock_wall(), written = MAX(now, pause->since + 1);
	struct store_note note = { TOPIC, pause->id, written, written + MEMORY_OF_ENDED, "" };
	if (!store_put_note(fleet->store, &note, err))
		return false;
	log_info("ended the pause of %s", *pause->select ? pause->select : "the whole fleet");
	FLEET_LOCKED(fleet);
	write_pause(fleet, pause, out);
	return true;
}

bool fleet_resume(struct fleet *fleet, const char *id, const char *select, struct buf *out,
		  struct error *err)
{
	SCOPED(pause_deinit) struct pause named = { 0 };
	SCOPED(pause_list_deinit) pause_list pauses = { 0 };
	if ((select && !pause_init(&named, select, err)) ||
	    !store_list_notes(fleet->store, TOPIC, clock_wall(), read_note, &pauses, err))
		return false;
	id = select ? named.id : id;
	vec_sort(&pauses, compare_ages);
	bool any = false;
	buf_puts(out, "{\"ended\":[");
	vec_each(pause, &pauses) {
		if (id && strcmp(id, pause->id) != 0)
			continue;
		if (!end_pause(fleet, pause, out, err))
			return false;
		any = true;
	}
	if (id && !any)
		return error_set(err, ENOENT, "none of the %zu pauses in force has this %s",
				 pauses.count, select ? "selector" : "id");
	if (!pauses_refresh(fleet, err))
		return false;
	buf_puts(out, "],");
	write_all(fleet, out);
	return true;
}
