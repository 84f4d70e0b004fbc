// `perfsnap doctor`: whether the agent would work here, with this user's privileges.
#include <errno.h>

#include "base/child.h"
#include "base/options.h"
#include "base/text.h"
#include "bpf/assist.h"
#include "events/catalog.h"
#include "host/checks.h"
#include "host/paths.h"
#include "tools/cli/commands.h"

#define USAGE                                                                                  \
	"Usage: perfsnap doctor [--perf PATH] [--strict]\n\n"                                  \
	"Checks this host for the agent, and gives the remedy for each problem. Run it with\n" \
	"the agent's privileges. It exits 1 if the agent could not record."

#define LEAST_MAJOR 5
#define LEAST_MINOR 16

static bool check_perf(const char *given, struct buf *found, struct error *err)
{
	SCOPED(mem_release) char *path = paths_perf(given, err);
	SCOPED(buf_deinit) struct buf said = { 0 };
	const char *argv[] = { path, "--version", NULL };
	if (!path)
		return false;
	if (!child_ask(argv, NULL, STDOUT_FILENO, &said, err)) {
		said.size = 0;
		if (err->code == ECHILD) // For its complaint.
			child_ask(argv, NULL, STDERR_FILENO, &said, err);
		return false;
	}
	char *version = strstr(buf_text(&said), "perf version "), *end;
	if (!version)
		return error_set(err, EINVAL, "%s is not perf. Give its path with --perf", path);
	version = text_trim(version + strlen("perf version "));
	long major = strtol(version, &end, 10), minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
	// A perf built outside the kernel's tree may not know its version.
	if (major && (major < LEAST_MAJOR || (major == LEAST_MAJOR && minor < LEAST_MINOR)))
		return error_set(err, ENOTSUP,
				 "%s is version %.40s. Install %d.%d or later, which also works on "
				 "older kernels",
				 path, version, LEAST_MAJOR, LEAST_MINOR);
	buf_printf(found, "%s, version %.40s", path, version);
	return true;
}

static void print_result(const char *verdict, const char *name, const char *text)
{
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, text, strlen(text));
	printf("%-8s %-14s %s\n", verdict, name, buf_text(&clean));
}

// Returns whether there was no warning.
static bool check_extras(void)
{
	struct error err;
	struct assist *assist = assist_create(KIB, &err);
	SCOPED(mem_release)
	char *text = assist ? mem_string("may load our BPF program")
			    : mem_printf("%s; without it, deep stacks are cut, and there are no "
					 "Python frames or off-CPU time",
					 err.text);
	bool passed = assist != NULL;
	print_result(passed ? "ok" : "warning", "bpf", text);
	assist_destroy(assist);
	print_result("ok", "counters",
		     catalog_has_pmu()
			     ? "has a PMU, for --event"
			     : "has no PMU, so --event takes only the kernel's own events");
	return passed;
}

int doctor_command(int argc, char **argv)
{
	const char *perf = getenv("PERFSNAP_PERF");
	bool strict = false;
	const struct option_spec table[] = {
		{ "perf", OPTION_TEXT, &perf, "PATH",
		  "the perf program, if it is not on the PATH" },
		{ "strict", OPTION_SWITCH, &strict, NULL, "exit with status 1 on a warning too" },
		{ NULL },
	};
	SCOPED(options_deinit) struct options options = { USAGE, { table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	if (options.operands.count || options.command) {
		log_error("doctor takes no arguments (see --help)");
		return EXIT_USAGE;
	}
	struct error err;
	SCOPED(buf_deinit) struct buf found = { 0 };
	bool usable = check_perf(perf && *perf ? perf : NULL, &found, &err);
	print_result(usable ? "ok" : "error", "perf", usable ? buf_text(&found) : err.text);
	for (const struct host_check *check = host_checks; check->name; check++) {
		bool passed = check->run(&err);
		const char *failure = check->required ? "error" : "warning";
		print_result(passed ? "ok" : failure, check->name,
			     passed ? check->passed : err.text);
		usable &= passed || (!check->required && !strict);
	}
	usable &= check_extras() || !strict;
	return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}
