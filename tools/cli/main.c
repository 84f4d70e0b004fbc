#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/options.h"
#include "tools/cli/commands.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "record", record_command, "profile one command or process, and its descendants" },
	{ "convert", convert_command, "turn recordings and profiles into another format" },
	{ "info", info_command, "say what a recording or a profile holds" },
	{ "query", query_command, "fetch a profile from a collector" },
	{ "upload", upload_command, "store profiles and recordings in a collector" },
	{ "snapshot", snapshot_command, "ask an agent, or a whole fleet, for a profile now" },
	{ "top", top_command, "show the busiest functions, or find spikes and their causes" },
	{ "diff", diff_command, "compare two profiles, and say what grew by more than noise" },
	{ "nodes", nodes_command, "list a collector's nodes, and what their data lacks" },
	{ "pause", pause_command, "have a fleet's agents, or some of them, stop sampling" },
	{ "resume", resume_command, "end a pause" },
	{ "hook", hook_command, "profile from start to stop, for a benchmark harness" },
	{ "events", events_command, "list and search the CPU events that can be sampled" },
	{ "doctor", doctor_command, "check that the agent can run on this host" },
};

static void print_usage(FILE *out)
{
	fputs("Usage: perfsnap COMMAND [FLAGS]\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-10s%s\n", commands[i].name, commands[i].summary);
	fputs("\n`perfsnap COMMAND --help` lists a command's flags.\n", out);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	bool help =
		!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
	if (help && argc == 2) {
		print_usage(stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("perfsnap " PERFSNAP_VERSION);
		return EXIT_SUCCESS;
	}
	char *name = argv[help ? 2 : 1], *ask_help[] = { name, "--help", NULL };
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(commands[i].name, name) == 0)
			return help ? commands[i].run(2, ask_help)
				    : commands[i].run(argc - 1, argv + 1);
	log_error("unknown command \"%s\" (see --help)", name);
	return EXIT_USAGE;
}

// Recordings and binaries are mapped, and this is how a read of one fails.
static void on_bus_error(int number)
{
	static const char message[] =
		"perfsnap: a recording or a binary was cut short, or its disk "
		"failed, while it was being read; try again\n";
	(void)number;
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	// Both become errors of the write, which can then clean up.
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGBUS, on_bus_error);
	int status = dispatch(argc, argv);
	if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE) {
		log_error("write standard output: %m");
		return EXIT_FAILURE;
	}
	return status;
}
