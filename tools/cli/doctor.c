// `perfsnap doctor`: whether the agent would work here, with this user's privileges.
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "host/checks.h"
#include "host/paths.h"
#include "tools/cli/commands.h"

#define USAGE                                                                                  \
	"Usage: perfsnap doctor [--perf PATH]\n\n"                                             \
	"Checks this host for the agent, and gives the remedy for each problem. Run it with\n" \
	"the agent's privileges. It exits 1 if the agent could not record."

#define LEAST_MAJOR 5
#define LEAST_MINOR 16

// Leaves what `perf --version` printed in *said.
static bool ask_version(const char *path, struct buf *said, struct error *err)
{
	SCOPED(fd_release) int out = memfd_create("perf-version", MFD_CLOEXEC);
	const char *argv[] = { path, "--version", NULL };
	pid_t pid = child_start(&(struct child_spec){ path, argv, NULL, { -1, out, out }, 3 }, err);
	if (pid < 0)
		return false;
	int status = 0;
	if (!child_wait(pid, 10 * SECOND, &status)) {
		kill(pid, SIGKILL);
		child_wait(pid, SECOND, &status);
		return error_set(err, ETIMEDOUT, "%s --version does not end", path);
	}
	lseek(out, 0, SEEK_SET);
	file_read_fd(out, 64 * KIB, said, err);
	return status == 0 || error_set(err, ECHILD, "%s %s: %.300s", path,
					child_describe(status).text, text_trim(buf_text(said)));
}

static bool check_perf(const char *given, struct buf *found, struct error *err)
{
	SCOPED(mem_release) char *path = paths_perf(given, err);
	SCOPED(buf_deinit) struct buf said = { 0 };
	if (!path || !ask_version(path, &said, err))
		return false;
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

int doctor_command(int argc, char **argv)
{
	const char *perf = getenv("PERFSNAP_PERF");
	const struct option_spec table[] = {
		{ "perf", OPTION_TEXT, &perf, "PATH",
		  "the perf program, if it is not on the PATH" },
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
		usable &= passed || !check->required;
	}
	return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}
