#include "events/catalog.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <strings.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

// perf lists those of the hardware only where there is a PMU.
static const struct generic_event generics[] = {
	{ "cycles", "cpu-cycles", "Cycles of the core", HARDWARE(CPU_CYCLES) },
	{ "instructions", NULL, "Instructions that were retired", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", NULL, "Uses of the last-level cache", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, "Misses in the last-level cache", HARDWARE(CACHE_MISSES) },
	{ "branches", "branch-instructions", "Branches that were retired",
	  HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, "Branches that were mispredicted", HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", NULL, "Cycles of the bus", HARDWARE(BUS_CYCLES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", "Cycles with nothing to issue",
	  HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", "Cycles with nothing to retire",
	  HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "ref-cycles", NULL, "Cycles at the nominal frequency", HARDWARE(REF_CPU_CYCLES) },
	{ "cpu-clock", "task-clock", "CPU time, which is always sampled", SOFTWARE(CPU_CLOCK) },
	{ "page-faults", "faults", "Page faults of every kind", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, "Page faults that read no disk", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, "Page faults that read a disk", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", "cs", "Times that a thread left its CPU",
	  SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", "Moves of a thread to another CPU",
	  SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", NULL, "Unaligned accesses that the kernel made good",
	  SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, "Instructions that the kernel emulated",
	  SOFTWARE(EMULATION_FAULTS) },
};

const struct generic_event *catalog_generic(const char *name)
{
	for (const struct generic_event *e = generics; e < generics + ARRAY_SIZE(generics); e++)
		if (strcasecmp(name, e->name) == 0 || (e->alias && strcasecmp(name, e->alias) == 0))
			return e;
	return NULL;
}

int catalog_probe(const struct generic_event *event)
{
	struct perf_event_attr attr = { .type = event->type,
					.size = sizeof(attr),
					.config = event->config,
					.sample_period = 1000000,
					.disabled = 1,
					.exclude_kernel = 1 };
	SCOPED(fd_release)
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? errno : 0;
}

bool catalog_has_pmu(void)
{
	int code = catalog_probe(catalog_generic("cycles"));
	return code != ENOENT && code != EOPNOTSUPP && code != ENODEV;
}

// Events that perf lists and that give no samples.
static bool is_uncounted(const char *name)
{
	return text_ends_with(name, "_time")
		       ? !strchr(name, ':')
		       : !strcmp(name, "dummy") || !strcmp(name, "bpf-output");
}

// Where tracefs lists its events, or NULL.
static const char *tracefs_events(void)
{
	static const char *const folders[] = { "/sys/kernel/tracing/events",
					       "/sys/kernel/debug/tracing/events" };
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (access(folders[i], X_OK) == 0)
			return folders[i];
	return NULL;
}

bool catalog_has_tracefs(void)
{
	return tracefs_events();
}

void catalog_open(struct catalog *catalog)
{
	if (catalog->opened)
		return;
	catalog->opened = true;
	catalog->libpfm = libpfm_open(&catalog->without_libpfm);
	// Asked for tracepoints where there is no tracefs, perf would mount one and leave it.
	const char *last = catalog_has_tracefs() ? "tracepoint" : NULL;
	const char *argv[] = {
		catalog->perf, "list", "--raw-dump", "sw", "cache", "pmu", last, NULL
	};
	const char *envp[] = { "LC_ALL=C", "PERF_CONFIG=/dev/null", "PATH=/usr/bin:/bin", NULL };
	SCOPED(buf_deinit) struct buf said = { 0 };
	if (!catalog->perf || !child_ask(argv, envp, STDOUT_FILENO, &said, &(struct error){ 0 }))
		return;
	for (char *rest = buf_text(&said), *word; (word = strsep(&rest, " \n"));)
		if (*word && !catalog_generic(word) && !is_uncounted(word))
			buf_append(&catalog->perf_names, word, strlen(word) + 1);
}

void catalog_deinit(struct catalog *catalog)
{
	buf_deinit(&catalog->perf_names);
	libpfm_close(catalog->libpfm);
}

static const char *next_name(const struct buf *names, size_t *at)
{
	const char *name = *at < names->size ? (const char *)names->data + *at : NULL;
	*at += name ? strlen(name) + 1 : 0;
	return name;
}

bool catalog_perf_has(struct catalog *catalog, const char *name)
{
	catalog_open(catalog);
	size_t at = 0;
	for (const char *each; (each = next_name(&catalog->perf_names, &at));)
		if (strcmp(each, name) == 0)
			return true;
	return false;
}

uint64_t catalog_tracepoint(const char *name)
{
	const char *colon = strchr(name, ':'), *events = tracefs_events();
	if (!colon || !events)
		return 0;
	SCOPED(mem_release)
	char *path = mem_printf("%s/%.*s/%s/id", events, (int)(colon - name), name, colon + 1);
	SCOPED(buf_deinit) struct buf id = { 0 };
	if (!file_read(AT_FDCWD, path, KIB, &id, &(struct error){ 0 }))
		return 0;
	return strtoull(buf_text(&id), NULL, 10);
}

void catalog_list(struct catalog *catalog, event_visit *visit, void *context)
{
	catalog_open(catalog);
	for (const struct generic_event *e = generics; e < generics + ARRAY_SIZE(generics); e++)
		visit(context, &(struct event_name){ e->name, "perf", e->description });
	size_t at = 0;
	for (const char *name; (name = next_name(&catalog->perf_names, &at));)
		visit(context, &(struct event_name){ name, "perf", "" });
	if (catalog->libpfm)
		libpfm_list(catalog->libpfm, visit, context);
}
