// The collector cuts and merges; the output is written here, by the code that convert uses.
#include <inttypes.h>
#include <jansson.h>

#include "base/units.h"
#include "net/client.h"
#include "profile/snapshot.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"

// The collector has a time limit of its own, and says when it is hit.
#define PATIENCE (10 * MINUTE)
#define BUSY_ATTEMPTS 4

static const char usage[] =
	"Usage: perfsnap query [SELECTOR] --collector URL [FLAGS]\n\n"
	"Fetches the samples that match from a collector; by default, of the last 15 minutes.\n"
	"PERFSNAP_COLLECTOR, PERFSNAP_TOKEN_FILE, PERFSNAP_CA_FILE, PERFSNAP_CERT_FILE and\n"
	"PERFSNAP_KEY_FILE stand in for their flags.";

static void fall_back(const char **setting, const char *variable)
{
	const char *value = getenv(variable);
	if (!*setting && value && *value)
		*setting = value;
}

static bool take_selector(const struct options *options, struct flags *flags)
{
	if (options->command || options->operands.count + (flags->select != NULL) > 1) {
		log_error(
			"give one selector, in quotes, as in '{process=\"nginx\",host=\"web1\"}'");
		return false;
	}
	if (options->operands.count)
		flags->select = options->operands.items[0];
	return true;
}

// The range is 15 minutes long, so that --until alone works however far back it lies.
static void default_since(struct flags *flags, struct units_text *storage)
{
	int64_t until;
	if (flags->since)
		return;
	flags->since = "15m";
	if (flags->until &&
	    units_parse_time(flags->until, clock_wall(), &until, &(struct error){ 0 })) {
		*storage = units_time(until - 15 * MINUTE);
		flags->since = storage->text;
	}
}

static struct profile *fetch(struct client *client, const struct flags *flags, struct error *err)
{
	SCOPED(mem_release) char *since = mem_printf("%019" PRId64, flags->view.since);
	SCOPED(mem_release) char *until = mem_printf("%019" PRId64, flags->view.until);
	const char *times = flags->format->shows_times ? "true" : "false";
	const char *query[] = {
		"format",      "snap",	"times", times,	  "select",
		flags->select, "since", since,	 "until", flags->until ? until : NULL,
		NULL
	};
	struct client_request request = { "/api/v1/profile", query, .stall = PATIENCE,
					  .max_reply = SNAPSHOT_MAX_BYTES };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	for (int attempt = 1;; attempt++) {
		if (!client_send(client, &request, &reply, err))
			return NULL;
		if (reply.status != 429 || attempt == BUSY_ATTEMPTS)
			break;
		struct timespec pause = clock_to_timespec(MIN(reply.retry_after, 10 * SECOND));
		nanosleep(&pause, NULL);
	}
	if (!client_reply_check(client, &reply, err))
		return NULL;
	struct profile *profile =
		snapshot_decode(reply.body.data, reply.body.size, SNAPSHOT_MAX_MEMORY, err);
	if (!profile)
		error_prefix(err, "the answer of %s", client_name(client));
	return profile;
}

// The usual reasons for an empty answer are a range that misses the data, and no data at all.
static void say_what_is_held(struct client *client)
{
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	if (!client_send(client, &(struct client_request){ "/api/v1/status" }, &reply,
			 &(struct error){ 0 }))
		return;
	json_auto_t *status = json_loads(buf_text(&reply.body), 0, NULL);
	json_int_t first, last;
	if (!status || json_unpack(status, "{s:I, s:I}", "first", &first, "last", &last) < 0)
		return;
	if (last)
		log_info("the collector has data from %s to %s", units_time(first).text,
			 units_time(last).text);
	else
		log_info("the collector has no data yet; is an agent sending to it?");
}

static int run(const char *url, const struct client_config *config, const struct flags *flags)
{
	struct error err;
	if (!url) {
		log_error("name a collector with --collector URL or PERFSNAP_COLLECTOR");
		return EXIT_USAGE;
	}
	SCOPED(client_release)
	struct client *client =
		client_config_check(config, &err) ? client_create(url, config, &err) : NULL;
	SCOPED(profile_release)
	struct profile *profile = client ? fetch(client, flags, &err) : NULL;
	if (!profile) {
		log_error("%s", err.text);
		return client ? EXIT_FAILURE : EXIT_USAGE;
	}
	if (!flags_emit(flags, profile))
		return EXIT_FAILURE;
	if (!profile->samples.count)
		say_what_is_held(client);
	return EXIT_SUCCESS;
}

int query_command(int argc, char **argv)
{
	SCOPED(flags_deinit) struct flags flags;
	flags_init(&flags);
	const char *url = NULL;
	const struct option_spec table[] = {
		{ "collector", OPTION_TEXT, &url, "URL", "the collector to ask" },
		{ NULL },
	};
	struct client_config config = { 0 };
	struct option_spec client_table[CLIENT_OPTION_ROWS];
	client_options(&config, client_table);

	SCOPED(options_deinit)
	struct options options = { usage,
				   { table, flags.view_table, flags.output_table, client_table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	// Afterwards, so that --help never shows a URL's password as a default.
	fall_back(&url, "PERFSNAP_COLLECTOR");
	fall_back(&config.token_file, "PERFSNAP_TOKEN_FILE");
	fall_back(&config.ca_file, "PERFSNAP_CA_FILE");
	fall_back(&config.cert_file, "PERFSNAP_CERT_FILE");
	fall_back(&config.key_file, "PERFSNAP_KEY_FILE");
	struct units_text since;
	default_since(&flags, &since);
	if (!take_selector(&options, &flags) || !flags_resolve(&flags))
		return EXIT_USAGE;
	return run(url, &config, &flags);
}
