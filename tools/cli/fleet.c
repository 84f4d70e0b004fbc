// The commands about a collector's nodes: nodes, pause and resume.
#include <jansson.h>

#include "base/text.h"
#include "base/units.h"
#include "tools/cli/commands.h"
#include "tools/cli/source.h"

#define MAX_REPLY (512 * MIB)
#define MOST_NODES "100000"

struct command {
	struct source source;
	struct options options;
	struct option_spec table[3];
	const char *select;
	bool json;
};

static void command_deinit(struct command *command)
{
	options_deinit(&command->options);
	source_deinit(&command->source);
}

// `flags` is NULL for a command that only reads. One that acts on the fleet is not to do so by a
// forgotten variable, so it needs --collector. With false, the program should end with *status.
static bool command_init(struct command *command, const char *usage,
			 const struct option_spec *flags, int argc, char **argv, int *status)
{
	struct source *source = &command->source;
	*command = (struct command){
		.options = { usage,
			     { command->table, flags ? flags : source->client_table,
			       flags ? source->client_table : NULL } },
		.table = { { "collector", OPTION_TEXT, &source->collector, "URL",
			     "ask this collector" },
			   { "json", OPTION_SWITCH, &command->json, NULL,
			     "print the collector's reply" } },
	};
	source_init(source);
	if (!options_parse(&command->options, argc, argv, status))
		return false;
	*status = EXIT_USAGE;
	const text_list *operands = &command->options.operands;
	if (command->options.command || operands->count > 1) {
		log_error("give one selector, in quotes, as in '{region=\"eu\"}'");
		return false;
	}
	command->select = operands->count ? operands->items[0] : NULL;
	if (flags && !source->collector) {
		log_error("give --collector URL");
		return false;
	}
	return source_need_collector(source) && source_open(source);
}

// With --json it also prints the reply. NULL means that a failure has been logged.
static json_t *ask(struct command *command, const char *method, const char *path,
		   const char *const *query)
{
	struct client *client = command->source.client;
	struct client_request request = { path, query, .max_reply = MAX_REPLY, .method = method,
					  .content_type =
						  strcmp(method, "POST") ? NULL : "text/plain" };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	struct error err;
	if (!client_send(client, &request, &reply, &err) ||
	    !client_reply_check(client, &reply, &err)) {
		log_error("%s%s", err.text, reply.status == 401 ? " (see --token-file)" : "");
		return NULL;
	}
	json_t *root = json_loads(buf_text(&reply.body), 0, NULL);
	if (!root)
		log_error("the reply of %s is not JSON", client_name(client));
	else if (command->json)
		fputs(buf_text(&reply.body), stdout);
	return root;
}

static long long number_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void append_text(struct buf *out, const json_t *object, const char *key,
			const char *otherwise)
{
	const char *text = json_string_value(json_object_get(object, key));
	text = text && *text ? text : otherwise;
	text_append_clean(out, text, strlen(text));
}

static void print_pause(const char *lead, const json_t *pause)
{
	SCOPED(buf_deinit) struct buf line = { 0 };
	long long nodes = number_of(pause, "nodes"), until = number_of(pause, "until");
	append_text(&line, pause, "select", "the whole fleet");
	buf_printf(&line, " (%lld node%s) since %.19sZ", nodes, nodes == 1 ? "" : "s",
		   units_time(number_of(pause, "since")).text);
	if (until)
		buf_printf(&line, " until %.19sZ", units_time(until).text);
	buf_puts(&line, ": ");
	append_text(&line, pause, "reason", "");
	printf("%s %s\n", lead, buf_text(&line));
}

static void print_pauses(const char *lead, const json_t *reply, const char *key)
{
	const json_t *list = json_object_get(reply, key);
	for (size_t i = 0; i < json_array_size(list); i++)
		print_pause(lead, json_array_get(list, i));
}

int pause_command(int argc, char **argv)
{
	static const char usage[] =
		"Usage: perfsnap pause [SELECTOR] --collector URL --reason TEXT [--for D]\n\n"
		"Has the agents of all nodes, or of those whose labels match, stop "
		"sampling.\n" SOURCE_VARIABLES;
	const char *reason = NULL;
	int64_t length = 0;
	const struct option_spec flags[] = {
		{ "reason", OPTION_TEXT, &reason, "TEXT", "why, for whoever finds the gap" },
		{ "for", OPTION_DURATION, &length, "D",
		  "end it after this long, if `perfsnap resume` has not", MILLISECOND, 3650 * DAY },
		{ NULL },
	};
	SCOPED(command_deinit) struct command command;
	int status;
	if (!command_init(&command, usage, flags, argc, argv, &status))
		return status;
	if (!reason || !*reason) {
		log_error("give --reason TEXT, for whoever finds the gap");
		return EXIT_USAGE;
	}
	SCOPED(mem_release)
	char *duration = mem_printf("%lldms", (long long)(length / MILLISECOND));
	const char *query[] = { "select", command.select,	    "reason", reason,
				"for",	  length ? duration : NULL, NULL };
	json_auto_t *pause = ask(&command, "POST", "/api/v1/pauses", query);
	if (!pause)
		return EXIT_FAILURE;
	if (!command.json)
		print_pause("paused", pause);
	if (!number_of(pause, "nodes"))
		log_warning("no known node matches; the pause holds for any that comes");
	return EXIT_SUCCESS;
}

int resume_command(int argc, char **argv)
{
	static const char usage[] = "Usage: perfsnap resume [SELECTOR | --all] --collector URL\n\n"
				    "Ends the pause that was given the same selector, or none. "
				    "`perfsnap nodes` lists them.\n" SOURCE_VARIABLES;
	bool all = false;
	const struct option_spec flags[] = {
		{ "all", OPTION_SWITCH, &all, NULL, "end every pause" },
		{ NULL },
	};
	SCOPED(command_deinit) struct command command;
	int status;
	if (!command_init(&command, usage, flags, argc, argv, &status))
		return status;
	if (all && command.select) {
		log_error("give a selector or --all, not both");
		return EXIT_USAGE;
	}
	const char *select = command.select && *command.select ? command.select : "{}";
	const char *query[] = { all ? "all" : "select", all ? "true" : select, NULL };
	json_auto_t *reply = ask(&command, "DELETE", "/api/v1/pauses", query);
	if (!reply)
		return EXIT_FAILURE;
	if (!command.json) {
		print_pauses("ended the pause of", reply, "ended");
		print_pauses("still paused:", reply, "pauses");
	}
	return EXIT_SUCCESS;
}

static const char *state_of(const json_t *node)
{
	bool paused = json_is_true(json_object_get(node, "paused"));
	if (!json_is_true(json_object_get(node, "connected")))
		return "not connected";
	if (json_is_string(json_object_get(node, "pause")))
		return paused ? "paused" : "pausing";
	return paused ? "resuming" : "connected";
}

static void append_keys(struct buf *out, json_t *table)
{
	const char *key;
	json_t *value;
	json_object_foreach(table, key, value) {
		buf_puts(out, out->size ? ", " : "");
		text_append_clean(out, key, strlen(key));
	}
}

static void print_node(const json_t *node, int host_width, long long now)
{
	const json_t *quality = json_object_get(node, "quality");
	SCOPED(buf_deinit)
	struct buf host = { 0 }, version = { 0 }, kernel = { 0 }, missing = { 0 };
	append_text(&host, node, "host", "-");
	append_text(&version, node, "version", "-");
	append_text(&kernel, node, "kernel", "-");
	append_keys(&missing, json_object_get(quality, "gaps"));
	append_keys(&missing, json_object_get(quality, "losses"));
	printf("%-*s  %-13s %6llds  %-8s %-22s %5.1f%% %7.1f%%  %s\n", host_width, buf_text(&host),
	       state_of(node), now / SECOND - number_of(node, "last_contact") / SECOND,
	       buf_text(&version), buf_text(&kernel),
	       100 * json_number_value(json_object_get(quality, "cut_share")),
	       100 * json_number_value(json_object_get(quality, "unnamed_share")),
	       missing.size ? buf_text(&missing) : "-");
}

int nodes_command(int argc, char **argv)
{
	static const char usage[] = "Usage: perfsnap nodes [SELECTOR] --collector URL\n\n"
				    "Lists the nodes that were heard from lately, what their data "
				    "lacks, and any pauses.\nPERFSNAP_COLLECTOR, " SOURCE_VARIABLES;
	SCOPED(command_deinit) struct command command;
	int status;
	if (!command_init(&command, usage, NULL, argc, argv, &status))
		return status;
	const char *query[] = { "select", command.select, "limit", MOST_NODES, NULL };
	json_auto_t *reply = ask(&command, "GET", "/api/v1/nodes", query);
	if (!reply || command.json)
		return reply ? EXIT_SUCCESS : EXIT_FAILURE;
	const json_t *nodes = json_object_get(reply, "nodes");
	size_t width = strlen("HOST");
	for (size_t i = 0; i < json_array_size(nodes); i++)
		width = MAX(width,
			    json_string_length(json_object_get(json_array_get(nodes, i), "host")));
	int host_width = (int)MIN(width, 64);
	printf("%-*s  %-13s %7s  %-8s %-22s %6s %8s  %s\n", host_width, "HOST", "STATE", "SEEN",
	       "VERSION", "KERNEL", "CUT", "UNNAMED", "GAPS AND LOSSES");
	for (size_t i = 0; i < json_array_size(nodes); i++)
		print_node(json_array_get(nodes, i), host_width, number_of(reply, "now"));
	json_auto_t *pauses = ask(&command, "GET", "/api/v1/pauses", NULL);
	print_pauses("paused:", pauses, "pauses");
	return pauses ? EXIT_SUCCESS : EXIT_FAILURE;
}
