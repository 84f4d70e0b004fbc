// The profiling hook for benchmark harnesses. See docs/harnesses.md.
#include <errno.h>

#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "profile/output.h"
#include "tools/cli/commands.h"
#include "tools/cli/hook/place.h"
#include "tools/cli/hook/private_agent.h"
#include "tools/cli/local.h"
#include "tools/cli/report.h"

#define MAX_SPAN_NAME 256 // Bytes that the agent takes.
#define START_PATIENCE (30 * SECOND)

static const char usage[] =
	"Usage: perfsnap hook start|stop OUTPUT_ROOT NAME [FLAGS]\n\n"
	"Profiles this machine from start to stop, and leaves profile.folded, profile.pb.gz and\n"
	"flamegraph.html in OUTPUT_ROOT/NAME. With no agent running, it starts a private one.\n"
	"perfsnap-hook is the same command. PERFSNAP_SOCKET, PERFSNAP_HOOK_STRICT and\n"
	"PERFSNAP_HOOK_TIMEOUT stand in for the flags.";

struct hook {
	const char *socket, *root, *name;
	bool strict;
	int64_t timeout;
};

static void append_span_name(struct buf *out, const char *name)
{
	text_append_clean(out, name, strlen(name));
	size_t size = MIN(out->size, MAX_SPAN_NAME);
	while (size < out->size && (out->data[size] & 0xc0) == 0x80)
		size--;
	out->size = size;
	if (!size)
		buf_puts(out, "_");
}

static bool start(const struct hook *hook, struct error *err)
{
	SCOPED(place_deinit) struct place place = { -1 };
	if (!place_init(&place, hook->root, hook->name, err))
		return false;
	SCOPED(buf_deinit) struct buf name = { 0 };
	SCOPED(buf_deinit) struct buf answer = { 0 };
	append_span_name(&name, hook->name);
	const char *query[] = { "name", buf_text(&name), "key", place.key, NULL };
	struct local_request request = { hook->socket, "/api/v1/spans/start", query,
					 START_PATIENCE };
	SCOPED(mem_release) char *earlier = private_agent_find(place.key);
	if (!earlier) {
		if (local_post(&request, &answer, err))
			return true;
		if (err->code != ECONNREFUSED)
			return false;
	}
	SCOPED(mem_release) char *socket = private_agent_join(place.key, hook->timeout, err);
	if (!socket)
		return error_wrap(err, "no agent is running, and a private one failed");
	request.socket = socket;
	if (local_post(&request, &answer, err))
		return true;
	private_agent_leave(place.key);
	return false;
}

// One that fails does not keep the others from being written.
static bool write_files(const struct place *place, const struct profile *profile, const char *title,
			struct error *err)
{
	static const char *const files[] = { "profile.folded", "profile.pb.gz", "flamegraph.html" };
	bool ok = true;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		SCOPED(buf_deinit) struct buf out = { 0 };
		const struct output_format *format = output_format_for_path(files[i]);
		if (!format->write(profile, &(struct output_options){ .title = title }, &out,
				   err) ||
		    !file_publish(place->dir, files[i], out.data, out.size, 0666, false, err))
			ok = error_wrap(err, "%s", place->path);
	}
	return ok;
}

static bool stop(const struct hook *hook, struct error *err)
{
	SCOPED(place_deinit) struct place place = { -1 };
	struct error problem;
	bool placed = place_init(&place, hook->root, hook->name, &problem);
	SCOPED(mem_release) char *private = private_agent_find(place.key);
	const char *query[] = { "key", place.key, NULL };
	struct local_request request = { private ? private : hook->socket, "/api/v1/spans/stop",
					 query, LOCAL_PATIENCE };
	SCOPED(profile_release) struct profile *profile = local_fetch(&request, err);
	if (private)
		private_agent_leave(place.key);
	if (!placed) {
		*err = problem;
		return false;
	}
	if (!profile && err->code == ECONNREFUSED)
		return error_set(
			err, ESRCH,
			"no agent has this span: it was not started, or its agent has ended");
	if (!profile &&
	    err->code == ESRCH) // The agent's words would name the key, which is a hash.
		return error_set(err, ESRCH,
				 "it is not open under %s: it was not started there, was stopped "
				 "already or timed out, or the agent has restarted",
				 hook->root);
	if (!profile)
		return false;
	SCOPED(buf_deinit) struct buf title = { 0 };
	append_span_name(&title, hook->name);
	report_notices(profile, false);
	report_losses(profile);
	return write_files(&place, profile, buf_text(&title), err);
}

// Harnesses pass fixed arguments, so each flag has a variable, which goes through the same parser.
static bool read_variable(const struct option_spec *table, const char *variable, const char *flag)
{
	const char *value = getenv(variable);
	if (!value || !*value)
		return true;
	SCOPED(mem_release) char *word = mem_printf("--%s=%s", flag, value);
	SCOPED(options_deinit) struct options options = { usage, { table } };
	int status;
	if (options_parse(&options, 2, (char *[]){ "hook", word, NULL }, &status))
		return true;
	log_error("that came from %s", variable);
	return false;
}

static bool is_action(const char *word)
{
	return strcmp(word, "start") == 0 || strcmp(word, "stop") == 0;
}

int hook_command(int argc, char **argv)
{
	struct hook hook = { .timeout = DAY };
	const struct option_spec table[] = {
		{ "strict", OPTION_SWITCH, &hook.strict, NULL,
		  "exit with status 1 on a failure to profile, and not 0" },
		{ "socket", OPTION_TEXT, &hook.socket, "PATH",
		  "the agent's socket (default: this machine's)" },
		{ "timeout", OPTION_DURATION, &hook.timeout, "D",
		  "how long a private agent waits for stop", SECOND, 365 * DAY },
		{ NULL },
	};
	if (!read_variable(table, "PERFSNAP_HOOK_STRICT", "strict") ||
	    !read_variable(table, "PERFSNAP_HOOK_TIMEOUT", "timeout"))
		return EXIT_USAGE;
	// As a harness calls it, NAME is never a flag.
	char *plain[] = { argv[0], "--", NULL, NULL, NULL, NULL };
	if (argc == 4 && is_action(argv[1]) && *argv[2] != '-') {
		memcpy(plain + 2, argv + 1, 3 * sizeof(*argv));
		argc = 5;
		argv = plain;
	}
	SCOPED(options_deinit) struct options options = { usage, { table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	for (char **word = options.command; word && *word; word++)
		vec_push(&options.operands, *word);
	const char **words = options.operands.items;
	if (options.operands.count != 3 || !is_action(words[0])) {
		log_error("give start or stop, OUTPUT_ROOT and NAME (see --help)");
		return EXIT_USAGE;
	}
	SCOPED(mem_release) char *usual = hook.socket ? NULL : local_socket();
	hook.socket = hook.socket ? hook.socket : usual;
	hook.root = words[1];
	hook.name = words[2];
	struct error err;
	if (strcmp(words[0], "start") == 0 ? start(&hook, &err) : stop(&hook, &err))
		return EXIT_SUCCESS;
	log_write(hook.strict ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING, "%.200s is not profiled: %s",
		  hook.name, err.text);
	return hook.strict ? EXIT_FAILURE : EXIT_SUCCESS;
}
