#include "tools/cli/source.h"

#include <errno.h>
#include <inttypes.h>

#include "profile/output_labels.h"
#include "profile/snapshot.h"
#include "tools/cli/libcurl.h"
#include "tools/cli/local.h"
#include "tools/cli/progress.h"

// The servers have time limits of their own, and say when one is hit.
#define PATIENCE (10 * MINUTE)
#define BUSY_ATTEMPTS 4

void source_init(struct source *source)
{
	*source = (struct source){ .table = {
					   { "socket", OPTION_TEXT, &source->socket, "PATH",
					     "ask the agent at this socket (default: "
					     "PERFSNAP_SOCKET, else this machine's)" },
					   { "agent", OPTION_TEXT, &source->agent, "URL",
					     "ask an agent at its --listen address" },
					   { "collector", OPTION_TEXT, &source->collector, "URL",
					     "ask this collector" },
				   } };
	client_options(&source->config, source->client_table);
}

void source_deinit(struct source *source)
{
	client_destroy(source->client);
	free(source->socket_path);
}

bool source_is_named(const struct source *source)
{
	return source->socket || source->agent || source->collector;
}

static void fall_back(const char **setting, const char *variable)
{
	const char *value = getenv(variable);
	if (!*setting && value && *value)
		*setting = value;
}

bool source_need_collector(struct source *source)
{
	// Not a default of the flag, so that --help never shows a URL's password.
	if (!source_is_named(source))
		fall_back(&source->collector, "PERFSNAP_COLLECTOR");
	if (source->collector && *source->collector)
		return true;
	log_error("name a collector with --collector URL or PERFSNAP_COLLECTOR");
	return false;
}

bool source_open(struct source *source)
{
	if (!!source->socket + !!source->agent + !!source->collector > 1) {
		log_error("give only one of --socket, --agent and --collector");
		return false;
	}
	const char *url = source->agent ? source->agent : source->collector;
	if (!url) {
		source->socket_path = source->socket ? mem_string(source->socket) : local_socket();
		return true;
	}
	fall_back(&source->config.token_file, "PERFSNAP_TOKEN_FILE");
	fall_back(&source->config.ca_file, "PERFSNAP_CA_FILE");
	fall_back(&source->config.cert_file, "PERFSNAP_CERT_FILE");
	fall_back(&source->config.key_file, "PERFSNAP_KEY_FILE");
	struct error err;
	source->client = libcurl_load(&err) ? client_create(url, &source->config, &err) : NULL;
	if (!source->client)
		log_error("%s", err.text);
	return source->client;
}

bool source_send(struct source *source, const struct client_request *request,
		 struct client_reply *reply, struct error *err)
{
	for (int attempt = 1;; attempt++) {
		if (!client_send(source->client, request, reply, err))
			return false;
		// A trigger that was sent later would be of another moment.
		if (reply->status != 429 || attempt == BUSY_ATTEMPTS || request->content_type)
			break;
		struct timespec pause = clock_to_timespec(MIN(reply->retry_after, 10 * SECOND));
		nanosleep(&pause, NULL);
	}
	if (!client_reply_check(source->client, reply, err)) {
		struct error refusal = *err;
		if (reply->status == 401 && !source->config.token_file)
			error_format(err, EACCES, "%s (see --token-file)", refusal.text);
		return false;
	}
	return true;
}

static struct profile *fetch(struct source *source, struct client_request *request,
			     struct error *err)
{
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	request->max_reply = SNAPSHOT_MAX_BYTES;
	if (!source_send(source, request, &reply, err))
		return NULL;
	struct profile *profile =
		snapshot_decode(reply.body.data, reply.body.size, SNAPSHOT_MAX_MEMORY, err);
	if (!profile)
		error_prefix(err, "the answer of %s", client_name(source->client));
	return profile;
}

static struct profile *finish(struct profile *profile, const struct error *err)
{
	progress_hide();
	if (!profile)
		log_error("%s", err->text);
	return profile;
}

// NULL for 0.
static char *number(int64_t value, int width, const char *unit)
{
	return value ? mem_printf("%0*" PRId64 "%s", width, value, unit) : NULL;
}

struct profile *source_snapshot(struct source *source, const struct flags *flags,
				const struct source_trigger *trigger)
{
	SCOPED(mem_release) char *last = number(trigger->last, 1, "ns");
	SCOPED(mem_release) char *ahead = number(trigger->ahead, 1, "ns");
	SCOPED(mem_release) char *frequency = number(trigger->frequency, 1, "");
	// Times go as typed, so that "5m" is by the clock that stamped the samples.
	const char *query[] = { "last",	     last,
				"since",     flags->since,
				"until",     flags->until,
				"for",	     ahead,
				"frequency", frequency,
				"select",    flags->agent_select,
				"name",	     trigger->name,
				"reason",    trigger->reason,
				"off_cpu",   trigger->off_cpu ? "true" : NULL,
				NULL };
	int64_t patience = PATIENCE + MAX(trigger->ahead, flags->view.until - clock_wall());
	if (trigger->ahead)
		progress_show("of %s: recording", units_duration(trigger->ahead).text);
	else
		progress_show("waiting for the snapshot");
	struct error err;
	const char *path = source->collector ? "/api/v1/trigger" : "/api/v1/snapshot";
	if (!source->client)
		return finish(local_fetch(&(struct local_request){ source->socket_path, path, query,
								   patience },
					  &err),
			      &err);
	struct client_request request = { path, query, .content_type = "text/plain",
					  .stall = patience };
	return finish(fetch(source, &request, &err), &err);
}

struct profile *source_query(struct source *source, const struct flags *flags, const char *name)
{
	SCOPED(mem_release) char *since = number(flags->view.since, 19, "");
	SCOPED(mem_release) char *until = number(flags->view.until, 19, "");
	const char *times = flags->format->shows_times && !source->keep_labels ? "true" : "false";
	const char *grouped = flags->output.group_by ? flags->output.group_by : "";
	SCOPED(mem_release)
	char *kept = source->keep_labels ? mem_printf("%s,%s", source->keep_labels, grouped) : NULL;
	const char *labels = kept ? kept : output_labels_needed(flags->format, &flags->output);
	const char *query[] = { "format",
				"snap",
				"times",
				times,
				"labels",
				labels,
				"select",
				flags->select,
				"since",
				since,
				"until",
				until,
				"name",
				name,
				"min_wait",
				flags->min_wait,
				"while_waiting_in",
				flags->while_waiting_in,
				"gpu",
				flags->gpu,
				"gpu_threshold",
				flags->gpu_threshold,
				NULL };
	struct client_request request = { "/api/v1/profile", query, .stall = PATIENCE };
	progress_show("waiting for the collector");
	struct error err;
	return finish(fetch(source, &request, &err), &err);
}
