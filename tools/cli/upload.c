// Sends files to a collector, each as one snapshot.
#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/adopt.h"
#include "profile/readers.h"
#include "profile/snapshot.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/progress.h"
#include "tools/cli/source.h"

#define ATTEMPTS 4

static const char usage[] =
	"Usage: perfsnap upload INPUT... --collector URL [FLAGS]\n\n"
	"Stores each input in a collector, once however often it is sent. An INPUT is pprof, "
	"folded\n"
	"text, a snapshot or perf.data; a folder of those; or - for standard input.\n"
	"PERFSNAP_COLLECTOR, " SOURCE_VARIABLES;

struct upload {
	struct source source;
	struct adoption how;
	struct arena texts;
	const char *name;
	bool failed;
};

static void upload_deinit(struct upload *upload)
{
	source_deinit(&upload->source);
	vec_free(&upload->how.labels);
	arena_deinit(&upload->texts);
}

static enum adopt_source source_of(const struct input *input)
{
	if (strcmp(input->format, "folded") == 0)
		return ADOPT_FOLDED;
	return strcmp(input->format, "pprof") == 0 || !input->profile->start ? ADOPT_PPROF
									     : ADOPT_TIMED;
}

// Replaces input->profile with the snapshot to send.
static bool prepare(struct upload *upload, struct input *input, struct error *err)
{
	struct adoption *how = &upload->how;
	struct profile *read = input->profile;
	enum adopt_source source = source_of(input);
	if (source == ADOPT_TIMED && (how->start || how->duration))
		return error_set(
			err, EINVAL,
			"its samples have times, which --start and --duration cannot change");
	if (source == ADOPT_FOLDED && !how->type && !how->frequency &&
	    !profile_label_value(read, read->attributes, FOLDED_FREQUENCY))
		log_once(LOG_LEVEL_INFO,
			 "folded text is taken as CPU samples at %d Hz; see --frequency and --type",
			 ADOPT_USUAL_FREQUENCY);
	how->now = clock_wall();
	// An agent's snapshot keeps its id, so that it counts once if the agent sends it too.
	if (strcmp(input->format, "snapshot") == 0 &&
	    (read->kind != PROFILE_MERGED || read->name)) {
		if (how->labels.count)
			adopt_labels(read, how, ADOPT_TIMED);
	} else {
		input->profile = adopt_profile(read, source, how, err);
		profile_destroy(read);
	}
	struct profile *snapshot = input->profile;
	if (snapshot && upload->name)
		adopt_name(snapshot, upload->name);
	return snapshot;
}

// Returns the reply's status, or 0 if there was none. *err is set unless it is 2xx.
static int send_file(struct client *client, const struct buf *file, struct error *err)
{
	struct client_request request = { "/api/v1/snapshots",
					  .content_type = SNAPSHOT_CONTENT_TYPE, .body = file->data,
					  .body_size = file->size };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	for (int attempt = 1;; attempt++) {
		bool answered = client_send(client, &request, &reply, err);
		if (answered && client_reply_check(client, &reply, err)) {
			if (!text_starts_with(reply.content_type, "text/html"))
				return reply.status;
			error_format(err, EIO,
				     "%s answers with a web page, so it is not a collector",
				     client_name(client));
			return 0;
		}
		bool passing = answered ? reply.status == 429 ||
						  (reply.status >= 502 && reply.status <= 504)
					: err->code == EIO || err->code == ETIMEDOUT;
		if (!passing || attempt == ATTEMPTS)
			return answered ? reply.status : 0;
		int64_t wait =
			answered && reply.retry_after ? reply.retry_after : attempt * SECOND / 2;
		struct timespec pause = clock_to_timespec(MIN(wait, 10 * SECOND));
		nanosleep(&pause, NULL);
	}
}

static void report(const struct input *input, bool added)
{
	const struct profile *snapshot = input->profile;
	int64_t length = MAX((snapshot->end - snapshot->start) / MILLISECOND, 1) * MILLISECOND;
	if (!added)
		log_info("%s: already stored", input->name);
	else if (snapshot->name)
		log_info("%s: stored under the name %s", input->name,
			 profile_text(snapshot, snapshot->name));
	else if (snapshot->kind != PROFILE_REGULAR)
		log_warning("%s: stored, but as a copy, which queries leave out; see --name",
			    input->name);
	else
		log_info("%s: stored, from %s for %s", input->name,
			 units_time(snapshot->start).text, units_duration(length).text);
}

static bool take_input(void *context, struct input *input)
{
	struct upload *upload = context;
	SCOPED(buf_deinit) struct buf file = { 0 };
	struct error err;
	// The part and a repaired whole would both count.
	if (input->damage) {
		log_error("%s: not sent; `perfsnap convert` can save the readable part",
			  input->name);
		return true;
	}
	if (!prepare(upload, input, &err) || !snapshot_encode(input->profile, &file, &err)) {
		log_error("%s: %s", input->name, err.text);
		return upload->failed = true;
	}
	progress_show("sending %s", input->name);
	int status = send_file(upload->source.client, &file, &err);
	if (status / 100 == 2) {
		report(input, status == 201);
		return true;
	}
	log_error("%s: %s%s", input->name, err.text, status == 401 ? " (see --token-file)" : "");
	upload->failed = true;
	return status == 400 || status == 413; // Any other fault would meet the next file too.
}

static bool read_labels(struct upload *upload, const text_list *labels)
{
	vec_each(text, labels) {
		char *value = arena_copy(&upload->texts, *text, strlen(*text));
		char *key = text_trim(strsep(&value, "="));
		if (!value || !*key) {
			log_error("--label: \"%s\" is not KEY=VALUE", *text);
			return false;
		}
		vec_push(&upload->how.labels, (struct adopt_label){ key, text_trim(value) });
	}
	return true;
}

static bool read_start(struct upload *upload, const char *text)
{
	struct error err;
	if (!text || units_parse_time(text, clock_wall(), &upload->how.start, &err))
		return true;
	log_error("--start: %s", err.text);
	return false;
}

int upload_command(int argc, char **argv)
{
	SCOPED(upload_deinit) struct upload upload = { 0 };
	struct source *source = &upload.source;
	source_init(source);
	text_list labels = { 0 };
	const char *start = NULL;
	const struct option_spec table[] = {
		{ "collector", OPTION_TEXT, &source->collector, "URL", "the collector to send to" },
		{ "label", OPTION_LIST, &labels, "KEY=VALUE",
		  "add or replace a label, such as host, service or process" },
		{ "name", OPTION_TEXT, &upload.name, "NAME",
		  "keep it under this name, apart from the fleet's totals" },
		{ "start", OPTION_TEXT, &start, "T",
		  "when a pprof or folded text began (default: its own time, else it ends now)" },
		{ "duration", OPTION_DURATION, &upload.how.duration, "D",
		  "how long it lasted (default: its own length, else 10s)", .min = MILLISECOND,
		  .max = ADOPT_MAX_DURATION },
		{ "type", OPTION_TEXT, &upload.how.type, "TYPE",
		  "what folded text counts: cpu, wall, alloc_space and so on (default: cpu)" },
		{ "frequency", OPTION_INTEGER, &upload.how.frequency, "HZ",
		  "the rate of its samples of time (default: 100)", .min = 1,
		  .max = ADOPT_MAX_FREQUENCY },
		{ NULL },
	};
	SCOPED(options_deinit) struct options options = { usage, { table, source->client_table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	if (!inputs_given(&options) || !read_labels(&upload, &labels) ||
	    !read_start(&upload, start))
		return EXIT_USAGE;
	if (!source_need_collector(source) || !source_open(source))
		return EXIT_USAGE;
	bool whole = inputs_read(&options, &(struct fold_options){ 0 }, take_input, &upload);
	return whole && !upload.failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
