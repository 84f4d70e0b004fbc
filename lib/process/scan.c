#include "process/scan.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"
#include "process/cgroups.h"

#define STAT_FIELDS_BEFORE_START 17 // Between the parent's pid and the start time.
#define MAX_SMALL_FILE (64 * KIB)

static ProtobufCBinaryData keep(struct arena *arena, const void *data, size_t size)
{
	return (ProtobufCBinaryData){ size, arena_copy(arena, data, size) };
}

static char *read_text(int dir, const char *name, size_t limit, struct buf *text)
{
	text->size = 0;
	return file_read(dir, name, limit, text, &(struct error){ 0 }) ? buf_text(text) : NULL;
}

static bool read_stat(int dir, struct buf *text, process_reading *out)
{
	char *line = read_text(dir, "stat", MAX_SMALL_FILE, text);
	char *at = line ? strrchr(line, ')') : NULL; // The name may hold anything.
	if (!at || strlen(at) < 4)
		return false;
	out->parent_pid = (int32_t)strtol(at + 3, &at, 10);
	for (unsigned i = 0; i < STAT_FIELDS_BEFORE_START; i++)
		at = strchrnul(at + !!*at, ' ');
	int64_t suspended = clock_read(CLOCK_BOOTTIME) - clock_monotonic();
	out->started = strtoll(at, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK)) - suspended;
	return true;
}

// A worker's name in /proc ends with what it last worked on, which would soon be wrong.
static size_t name_length(const char *name, size_t size)
{
	size -= size && name[size - 1] == '\n';
	return text_starts_with(name, "kworker/") && name[8] != 'R' ? MIN(size, strcspn(name, "+-"))
								    : size;
}

static void read_threads(int dir, struct buf *text, struct arena *arena, process_reading *out)
{
	DIR *listing = listing_open(dir, "task");
	if (!listing)
		return;
	VEC(int32_t) tids = { 0 };
	VEC(ProtobufCBinaryData) names = { 0 };
	for (const struct dirent *entry; (entry = readdir(listing));) {
		int32_t tid = (int32_t)strtol(entry->d_name, NULL, 10);
		char path[32];
		snprintf(path, sizeof(path), "task/%d/comm", tid);
		const char *name = tid > 0 ? read_text(dir, path, MAX_SMALL_FILE, text) : NULL;
		if (name) {
			vec_push(&tids, tid);
			vec_push(&names, keep(arena, name, name_length(name, text->size)));
		}
	}
	closedir(listing);
	out->n_tids = out->n_thread_names = tids.count;
	out->tids = arena_copy(arena, tids.items, tids.count * sizeof(*tids.items));
	out->thread_names = arena_copy(arena, names.items, names.count * sizeof(*names.items));
	vec_free(&tids);
	vec_free(&names);
}

// A main thread that has exited shows no mappings, so the others are tried too.
static void read_maps(int dir, struct buf *text, struct arena *arena, process_reading *out)
{
	char *rest = NULL;
	for (size_t i = 0; i < MIN(out->n_tids, 4) && (!rest || !*rest); i++) {
		char path[32];
		snprintf(path, sizeof(path), "task/%d/maps", out->tids[i]);
		rest = read_text(dir, path, SCAN_MAX_MAPS_BYTES, text);
	}
	SCOPED(buf_deinit) struct buf kept = { 0 };
	for (const char *line; (line = strsep(&rest, "\n"));) {
		const char *mode = strchr(line, ' ');
		if (mode && strnlen(mode, 4) == 4 && mode[3] == 'x')
			buf_printf(&kept, "%s\n", line);
	}
	out->maps = keep(arena, kept.data, kept.size);
}

bool scan_process(int32_t pid, struct arena *arena, process_reading *out)
{
	perfsnap__context__process__init(out);
	out->time = clock_monotonic();
	out->pid = pid;
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", pid);
	SCOPED(fd_release) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (dir < 0 || !read_stat(dir, &text, out))
		return false;
	read_threads(dir, &text, arena, out);
	read_maps(dir, &text, arena, out);
	SCOPED(mem_release) char *cgroup = cgroups_of_process(pid);
	if (cgroup)
		out->cgroup = keep(arena, cgroup, strlen(cgroup));
	return out->n_tids;
}

void scan_all(void (*visit)(void *context, const process_reading *reading), void *context)
{
	DIR *listing = opendir("/proc");
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		SCOPED(arena_deinit) struct arena arena = { 0 };
		process_reading reading;
		int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
		if (pid > 0 && scan_process(pid, &arena, &reading))
			visit(context, &reading);
	}
	closedir(listing);
}

static char *copy_text(ProtobufCBinaryData bytes)
{
	return mem_printf("%.*s", (int)MIN(bytes.len, INT32_MAX),
			  bytes.len ? (const char *)bytes.data : "");
}

// The kernel writes a newline in a path as \012, and escapes nothing else.
static void restore_newlines(char *path)
{
	for (char *at = path; (at = strstr(at, "\\012"));) {
		*at++ = '\n';
		memmove(at, at + 3, strlen(at + 3) + 1);
	}
}

// "55d0c5a00000-55d0c5a21000 r-xp 00002000 fe:01 1234     /usr/bin/cat"
bool scan_parse_mapping(char *line, struct mapping *mapping, struct file_claim *claim)
{
	char *at;
	mapping->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, &at, 16);
	if (strnlen(at, 6) < 6)
		return false;
	mapping->offset = strtoull(at + 6, &at, 16);
	unsigned long major = strtoul(at, &at, 16);
	if (*at != ':')
		return false;
	unsigned long minor = strtoul(at + 1, &at, 16);
	claim->device = makedev(major, minor);
	claim->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	restore_newlines(at);
	claim->path = at;
	return true;
}

void scan_apply(const process_reading *reading, struct table *table, struct modules *modules)
{
	struct process *process = table_process(table, reading->pid);
	struct space *before =
		process && process->since >= reading->started ? space_share(process->space) : NULL;
	process = table_replace(table, reading->pid, reading->time);
	if (process) {
		process->parent_pid = reading->parent_pid;
		process->cgroup = reading->cgroup.len ? copy_text(reading->cgroup) : NULL;
	}
	for (size_t i = 0; i < MIN(reading->n_tids, reading->n_thread_names); i++) {
		SCOPED(mem_release) char *name = copy_text(reading->thread_names[i]);
		table_rename(table, reading->pid, reading->tids[i], name);
	}
	SCOPED(mem_release) char *text = copy_text(reading->maps);
	char *rest = text;
	for (char *line; (line = strsep(&rest, "\n"));) {
		struct mapping mapping;
		struct file_claim claim = { 0 };
		if (!scan_parse_mapping(line, &mapping, &claim))
			continue;
		mapping.binding = modules_bind(modules, &claim, reading->time);
		const struct mapping *old = space_find(before, mapping.start);
		if (old && old->binding.source == mapping.binding.source) {
			binding_release(&mapping.binding);
			mapping.binding = old->binding;
			binding_retain(&mapping.binding);
		}
		table_map(table, reading->pid, mapping);
	}
	space_release(&before, &table->mappings);
}
