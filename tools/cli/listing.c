#include "tools/cli/listing.h"

#include <inttypes.h>

#include "base/text.h"
#include "tools/cli/destination.h"
#include "tools/cli/progress.h"

#define PATIENCE (10 * MINUTE) // The collector has a time limit of its own.
#define MAX_REPLY (256 * MIB)
#define MAX_NOTICES 3

bool listing_check(const struct listing *listing, const struct flags *flags)
{
	const struct {
		bool given;
		const char *name;
	} unused[] = {
		{ flags->gpu, "--gpu" },
		{ flags->min_wait, "--min-wait" },
		{ flags->while_waiting_in, "--while-waiting-in" },
		{ flags->format_name, "-f" },
		{ flags->output.value, "--value" },
		{ flags->output.match, "--match" },
		{ flags->output.event && !listing->of_event, "--event" },
		{ flags->output.group_by && !listing->grouped, "--group-by" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(unused); i++) {
		if (unused[i].given) {
			log_error("%s does not go with %s", unused[i].name, listing->flag);
			return false;
		}
	}
	return true;
}

// As Unix nanoseconds, or NULL for 0.
static char *time_text(int64_t time)
{
	return time ? mem_printf("%019" PRId64, time) : NULL;
}

static bool ask(const struct listing *listing, struct source *source, const struct flags *flags,
		const char *const *own, struct client_reply *reply, struct error *err)
{
	int64_t rows = flags->rows > 0 ? MIN(flags->rows, listing->most_rows) : listing->most_rows;
	SCOPED(mem_release) char *limit = mem_printf("%" PRId64, rows);
	SCOPED(mem_release) char *since = time_text(flags->view.since);
	SCOPED(mem_release) char *until = time_text(flags->view.until);
	enum { SHARED = 12, MOST_OWN = 6 };
	const char *query[SHARED + MOST_OWN + 1] = {
		"since",    since,
		"until",    until,
		"select",   flags->select,
		"limit",    limit,
		"event",    flags->output.event,
		"group_by", flags->output.group_by,
	};
	for (size_t i = 0; i < MOST_OWN && own[i]; i += 2) {
		query[SHARED + i] = own[i];
		query[SHARED + i + 1] = own[i + 1];
	}
	progress_show("waiting for the collector");
	bool ok = source_send(source,
			      &(struct client_request){ listing->path, query, .stall = PATIENCE,
							.max_reply = MAX_REPLY },
			      reply, err);
	progress_hide();
	return ok;
}

void listing_append(struct buf *out, const char *text, size_t width)
{
	size_t start = out->size, characters = 0;
	text_append_clean(out, text, strlen(text));
	for (size_t i = start; i < out->size; i++)
		characters += (out->data[i] & 0xc0) != 0x80;
	for (; characters < width; characters++)
		buf_puts(out, " ");
}

static void report_shortfalls(json_t *reply)
{
	const json_t *notices = json_object_get(reply, "notices");
	for (size_t i = 0; i < MIN(json_array_size(notices), MAX_NOTICES); i++)
		if (json_is_string(json_array_get(notices, i)))
			log_info("note: %s", json_string_value(json_array_get(notices, i)));
	SCOPED(buf_deinit) struct buf line = { 0 };
	const char *name;
	json_t *count;
	json_object_foreach(json_object_get(reply, "losses"), name, count)
		if (strcmp(name, "truncated_stacks") != 0 && strcmp(name, "unnamed_frames") != 0 &&
		    (text_starts_with(name, "lost_") || text_ends_with(name, "_snapshots") ||
		     json_integer_value(count) >= listing_whole(reply, "samples") / 20))
			buf_printf(&line, ", %s %" PRId64, name,
				   (int64_t)json_integer_value(count));
	json_object_foreach(json_object_get(reply, "gaps"), name, count)
		buf_printf(&line, ", gaps of %s (%s)",
			   units_duration(json_integer_value(count)).text, name);
	if (line.size)
		log_warning("the answer comes from data that is incomplete: %s",
			    buf_text(&line) + 2);
}

bool listing_show(const struct listing *listing, struct source *source, const struct flags *flags,
		  const char *const *own, bool json)
{
	struct error err;
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	if (!ask(listing, source, flags, own, &reply, &err)) {
		log_error("%s", err.text);
		return false;
	}
	const char *body = text_trim(buf_text(&reply.body));
	json_auto_t *parsed = text_is_clean(body, strlen(body)) ? json_loads(body, 0, NULL) : NULL;
	if (!json_is_object(parsed)) {
		log_error("the answer of %s is not a collector's", client_name(source->client));
		return false;
	}
	SCOPED(buf_deinit) struct buf out = { 0 };
	if (json)
		buf_printf(&out, "%s\n", body);
	else
		listing->write_table(parsed, &out);
	if (!destination_write(flags->path, &out, &err)) {
		log_error("%s", err.text);
		return false;
	}
	report_shortfalls(parsed);
	if (!out.size)
		log_warning("%s", listing->if_empty);
	if (json_is_true(json_object_get(parsed, "more")))
		log_info("there are more than these");
	return true;
}
