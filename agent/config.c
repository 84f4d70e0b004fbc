#include "agent/config.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <zlib.h>

#include "agent/export/export.h"
#include "agent/gpu/gpu.h"
#include "agent/labels/config.h"
#include "agent/pipeline/filter.h"
#include "agent/trace/trace.h"
#include "agent/trigger/rule.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "fold/fold.h"
#include "host/paths.h"

#define MAX_LABELS 64
#define MAX_LABEL_BYTES 1024
#define MAX_STACK_SIZE (63 * KIB) // A whole record must fit in 64 KiB.
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char usage[] =
	"Usage: perfsnap-agent [--collector URL] [--output DIR] [FLAGS]\n\n"
	"Samples every CPU and GPU of this machine, and makes a snapshot of each interval.";

static struct option_spec *make_table(struct config *c)
{
	static const char *const stacks[] = { "auto", "dwarf", "fp", NULL };
	const struct option_spec table[] = {
		{ "interval", OPTION_DURATION, &c->interval, "D", "length of each snapshot",
		  50 * MILLISECOND, HOUR },
		{ "frequency", OPTION_INTEGER, &c->frequency, "HZ",
		  "samples a second on each busy CPU", 1, 10000 },
		{ "duration", OPTION_DURATION, &c->duration, "D", "end after recording this long",
		  0, 3650 * DAY },
		{ "stacks", OPTION_CHOICE, &c->stacks, NULL,
		  "have BPF copy what is needed, where it can (auto); have perf copy the stack "
		  "(dwarf); or follow frame pointers (fp)",
		  .choices = stacks },
		{ "stack-size", OPTION_SIZE, &c->stack_size, "SIZE",
		  "how much perf copies of each stack, and BPF of one whose end it cannot find",
		  KIB, MAX_STACK_SIZE },
		{ "off-cpu", OPTION_SWITCH, &c->off_cpu, NULL,
		  "also record where threads wait, and for how long" },
		{ "no-gpu-off-cpu", OPTION_SWITCH, &c->no_gpu_off_cpu, NULL,
		  "do not record that, as is usual, for the jobs that hold GPUs" },
		{ "event", OPTION_LIST, &c->events, "NAME",
		  "also sample this event, such as cycles: see `perfsnap events`; repeatable" },
		{ "no-inline", OPTION_SWITCH, &c->no_inline, NULL,
		  "read no DWARF: no inlined frames, files or lines" },
		{ "label", OPTION_LIST, &c->labels, "K=V", "label every snapshot; repeatable" },
		{ "hostname", OPTION_TEXT, &c->host, "NAME",
		  "the label `host` (default: --node, or this machine's name)" },
		{ "include", OPTION_LIST, &c->include, "SELECTOR",
		  "keep only samples that match, such as process=\"nginx\"; repeatable" },
		{ "exclude", OPTION_LIST, &c->exclude, "SELECTOR",
		  "drop samples that match, such as cgroup=~\"/user.slice.*\"; repeatable" },
		{ "cpu-limit", OPTION_REAL, &c->cpu_limit, "PERCENT",
		  "lower the rate while the agent and its children use more of the machine", 0,
		  100 },
		{ "state-dir", OPTION_TEXT, &c->state_dir, "DIR",
		  "private folder for the spool and history (default /var/lib/perfsnap/agent; if "
		  "not root, "
		  "~/.local/state/perfsnap/agent)" },
		{ "socket", OPTION_TEXT, &c->socket, "PATH",
		  "Unix socket for snapshots and metrics (default agent.sock in the state folder; "
		  "for "
		  "root without --state-dir, in /run/perfsnap)" },
		{ "socket-group", OPTION_TEXT, &c->socket_group, "GROUP",
		  "let this group use the socket, and so see every process's stacks" },
		{ "listen", OPTION_TEXT, &c->listen, "HOST:PORT", "serve the same over TCP" },
		{ "listen-token-file", OPTION_TEXT, &c->token_file, "FILE",
		  "bearer token that --listen asks for, except on /healthz and /readyz" },
		{ "allow-anonymous", OPTION_SWITCH, &c->anonymous, NULL,
		  "let --listen go beyond loopback without a token" },
		{ "allow-host", OPTION_LIST, &c->hosts, "NAME",
		  "a further name by which --listen may be reached without a token; repeatable" },
		{ "history", OPTION_DURATION, &c->history, "D",
		  "how far snapshots on demand can look back", 0, 365 * DAY },
		{ "history-size", OPTION_SIZE, &c->history_size, "SIZE",
		  "the most that the history takes on the disk", 4 * KIB },
		{ "held-size", OPTION_SIZE, &c->held_size, "SIZE",
		  "the most that open spans and waiting requests keep beyond the history",
		  4 * KIB },
		{ "snapshot-memory", OPTION_SIZE, &c->snapshot_memory, "SIZE",
		  "a larger snapshot on demand gives up detail", MIB, GIB },
		{ "max-frequency", OPTION_INTEGER, &c->max_frequency, "HZ",
		  "highest rate of a burst; 0 allows none, and keeps perf's rings small", 0,
		  10000 },
		{ "max-burst", OPTION_DURATION, &c->max_burst, "D", "longest burst",
		  100 * MILLISECOND, HOUR },
		{ "span-timeout", OPTION_DURATION, &c->span_timeout, "D",
		  "forget a span that has been open this long", 100 * MILLISECOND, 365 * DAY },
		{ "snapshot-when", OPTION_LIST, &c->rules, "RULE",
		  "keep a snapshot when, for example, \"cpu > 90% for 30s\"; also cpu_pressure, "
		  "memory_pressure, io_pressure and gpu; repeatable" },
		{ "rule-cooldown", OPTION_DURATION, &c->rule_cooldown, "D",
		  "least time between two snapshots of one rule", SECOND, 365 * DAY },
		{ "no-uplink", OPTION_SWITCH, &c->no_uplink, NULL,
		  "take no triggers from the collector" },
		{ "perf", OPTION_TEXT, &c->perf, "PATH", "the perf program" },
		{ "perf-timeout", OPTION_DURATION, &c->perf_timeout, "D",
		  "replace a perf that takes longer to start or to rotate", 100 * MILLISECOND,
		  10 * MINUTE },
		{ "perf-memory", OPTION_SIZE, &c->perf_memory, "SIZE",
		  "replace a perf whose private memory passes this (default: 8MiB above its size "
		  "at its first rotation)",
		  64 * KIB },
		{ "recording-dir", OPTION_TEXT, &c->recording_dir, "DIR",
		  "where perf's private folder is made (default: a tmpfs, usually /dev/shm)" },
		{ "recording-size", OPTION_SIZE, &c->recording_size, "SIZE",
		  "rotate perf's file early at this size (default: to suit the rate, 4MiB to "
		  "256MiB)",
		  64 * KIB, 4 * GIB },
		{ "keep-recordings", OPTION_TEXT, &c->keep_dir, "DIR",
		  "save perf's files for `perfsnap convert DIR`; they hold processes' memory" },
		{ "keep-size", OPTION_SIZE, &c->keep_size, "SIZE", "stop saving them at this size",
		  64 * KIB },
		{ "symbol-memory", OPTION_SIZE, &c->symbol_memory, "SIZE",
		  "budget for symbols and unwind rules", 4 * MIB, 64 * GIB },
		{ "workers", OPTION_INTEGER, &c->workers, "N",
		  "threads that fold, encode and store", 1, 64 },
		{ "log-format", OPTION_CHOICE, &c->log_format, NULL, "form of messages",
		  .choices = log_format_names },
		{ "log-level", OPTION_CHOICE, &c->log_level, NULL, "least level that is logged",
		  .choices = log_level_names },
		{ NULL },
	};
	return mem_copy(table, sizeof(table));
}

static const char *keep_text(struct config *c, const char *text)
{
	return arena_copy(&c->options.texts, text, strlen(text));
}

// Takes `region = "eu"`, as one would write it in a selector, for region=eu.
static const char *tidy_label(struct config *c, const char *label)
{
	SCOPED(mem_release) char *copy = mem_string(label);
	char *value = copy, *key = strsep(&value, "=");
	if (!value)
		return label;
	value = text_trim(value);
	size_t length = strlen(value);
	if (length >= 2 && strchr("\"'", *value) &&
	    strchr(value + 1, *value) == value + length - 1) {
		value[length - 1] = 0;
		value++;
	}
	SCOPED(mem_release) char *tidy = mem_printf("%s=%s", text_trim(key), value);
	return keep_text(c, tidy);
}

static bool check_label(const char *label, struct error *err)
{
	size_t length = strspn(label, NAME_CHARACTERS), size = strlen(label);
	if (!length || label[length] != '=' || !label[length + 1] || isdigit((unsigned char)*label))
		return error_set(err, EINVAL,
				 "\"%.64s\" is not KEY=VALUE with a key of letters, digits and _, "
				 "such as region=eu",
				 label);
	if (size > MAX_LABEL_BYTES || !text_is_clean(label, size))
		return error_set(err, EINVAL, "%.*s must be printable UTF-8 of at most %d bytes",
				 (int)MIN(length, 64), label, MAX_LABEL_BYTES);
	if (filter_is_sample_label(label, length))
		return error_set(err, EINVAL, "%.*s is a label that samples already have",
				 (int)length, label);
	return true;
}

static bool find_group(struct config *c, struct error *err)
{
	c->socket_gid = (gid_t)-1;
	if (!c->socket_group)
		return true;
	const struct group *group = getgrnam(c->socket_group);
	int64_t number = group ? group->gr_gid : 0;
	if (!group && (!units_parse_integer(c->socket_group, &number, err) || number < 0 ||
		       number >= UINT32_MAX))
		return error_set(err, EINVAL, "--socket-group: there is no group \"%.64s\"",
				 c->socket_group);
	c->socket_gid = (gid_t)number;
	return true;
}

static bool check_rules(const struct config *c, struct error *err)
{
	if (c->rules.count > RULES_MAX)
		return error_set(err, E2BIG, "--snapshot-when: more than the limit of %d",
				 RULES_MAX);
	vec_each(text, &c->rules)
		if (!rule_parse(*text, &(struct rule){ 0 }, err))
			return error_wrap(err, "--snapshot-when");
	return true;
}

static bool check(struct config *c, struct error *err)
{
	if (c->labels.count > MAX_LABELS)
		return error_set(err, E2BIG, "--label: more than the limit of %d", MAX_LABELS);
	vec_each(label, &c->labels) {
		*label = tidy_label(c, *label);
		if (!check_label(*label, err))
			return error_wrap(err, "--label");
	}
	if (c->host && (strlen(c->host) > 255 || !text_is_clean(c->host, strlen(c->host))))
		return error_set(err, EINVAL,
				 "--hostname must be printable UTF-8 of at most 255 bytes");
	if (c->cpu_limit <= 0)
		return error_set(err, EINVAL, "--cpu-limit must be above 0; 100 is no limit");
	if (c->off_cpu && c->stacks != STACKS_AUTO)
		return error_set(err, EINVAL, "--off-cpu needs BPF, and so --stacks auto");
	if (c->token_file && !c->listen)
		return error_set(err, EINVAL, "--listen-token-file needs --listen");
	if (!find_group(c, err) || !check_rules(c, err) ||
	    !labels_config_check(c->labelling, &c->labels, err))
		return false;
	c->filter = filter_create(&c->include, &c->exclude, &c->labels, &c->labelling->keys, err);
	return c->filter && export_config_check(c->export, err) && gpu_config_check(c->gpu, err) &&
	       trace_config_check(c->trace, err);
}

static void fill_defaults(struct config *c)
{
	struct utsname system = { 0 };
	uname(&system);
	SCOPED(mem_release) char *socket = paths_socket(c->state_dir);
	SCOPED(mem_release) char *state_dir = paths_state_dir();
	c->host = c->host ? c->host : c->labelling->node;
	c->host = c->host ? c->host : keep_text(c, *system.nodename ? system.nodename : "unknown");
	c->socket_given = c->socket != NULL;
	c->socket = c->socket ? c->socket : keep_text(c, socket);
	c->state_dir = c->state_dir ? c->state_dir : keep_text(c, state_dir);
	c->stack_size -= c->stack_size % 8;
}

bool config_load(struct config *c, int argc, char **argv, int *status)
{
	*c = (struct config){ .interval = 10 * SECOND,
			      .frequency = 49,
			      .stack_size = 16 * KIB,
			      .history = HOUR,
			      .history_size = 256 * MIB,
			      .held_size = 4 * GIB,
			      .snapshot_memory = 16 * MIB,
			      .max_frequency = 999,
			      .symbol_memory = (int64_t)fold_symbol_budget((size_t)get_nprocs()),
			      .max_burst = MINUTE,
			      .span_timeout = 7 * DAY,
			      .rule_cooldown = 10 * MINUTE,
			      .perf = "perf",
			      .keep_size = GIB,
			      .perf_timeout = 10 * SECOND,
			      .workers = 3,
			      .cpu_limit = 1,
			      .log_level = LOG_LEVEL_INFO,
			      .export = export_config_create(),
			      .labelling = labels_config_create(),
			      .gpu = gpu_config_create(),
			      .trace = trace_config_create(),
			      .table = make_table(c) };
	c->options =
		(struct options){ usage,
				  { export_config_options(c->export), c->table, c->labelling->table,
				    gpu_config_options(c->gpu), trace_config_options(c->trace) },
				  .daemon = true };
	if (!options_parse(&c->options, argc, argv, status))
		return false;
	struct error err;
	if (!check(c, &err)) {
		log_error("%s (see --help)", err.text);
		*status = EXIT_USAGE;
		return false;
	}
	fill_defaults(c);
	options_start_logging(&c->options, c->log_format, c->log_level);
	return true;
}

static uint32_t add_to_checksum(uint32_t sum, const char *text)
{
	return (uint32_t)crc32_z(sum, (const uint8_t *)text, strlen(text) + 1);
}

// It is part of the names in the history, so the same flags must give the same sum in every
// release.
uint32_t config_rules_checksum(const struct config *c)
{
	const struct labels_config *labelling = c->labelling;
	uint32_t policy =
		labelling->kubernetes ? 1 + 2 * labelling->pods + labelling->unknown_pods : 0;
	if (!c->include.count && !c->exclude.count && !policy)
		return 0;
	uint32_t sum = add_to_checksum(policy, c->host);
	const text_list *lists[] = { &c->include, &c->exclude, &c->labels, &labelling->pod_labels };
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		vec_each(text, lists[i])
			sum = add_to_checksum(sum, *text);
		sum = add_to_checksum(sum, "");
	}
	return sum | 1;
}

void config_deinit(struct config *c)
{
	options_deinit(&c->options);
	filter_destroy(c->filter);
	export_config_destroy(c->export);
	labels_config_destroy(c->labelling);
	gpu_config_destroy(c->gpu);
	trace_config_destroy(c->trace);
	free(c->table);
}
