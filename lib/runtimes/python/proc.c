#include "runtimes/python/proc.h"

#include <stdio.h>

#include "base/file.h"
#include "process/scan.h"

// Only `maps` waits for a process's page faults, so one that is stuck there spares the other lane.
#define STAT_LANE (UINT64_MAX - 0x70)
#define MAPS_LANE (UINT64_MAX - 0x71)
#define MAX_GENERATIONS 256
#define KERNEL_THREAD 0x200000

// Their numbers in proc(5).
enum stat_field {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_STARTED = 22,
	STAT_START_CODE = 26,
	STAT_END_CODE = 27,
	STAT_START_STACK = 28,
	STAT_FIELDS,
};

struct errand {
	struct opener_job job;
	int32_t pid, root;
	enum proc_result result;
	struct python_image image;
	struct buf maps;
};

static bool read_file(int32_t pid, const char *name, size_t limit, struct buf *out)
{
	char path[48];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return file_read(AT_FDCWD, path, limit, out, &(struct error){ 0 });
}

static bool read_stat(int32_t pid, uint64_t fields[STAT_FIELDS])
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	char *at = read_file(pid, "stat", 4 * KIB, &text) ? strrchr(buf_text(&text), ')') : NULL;
	if (!at || strlen(at) < 4)
		return false;
	fields[STAT_STATE] = (uint8_t)at[2];
	at += 3;
	for (size_t i = STAT_PARENT; i < STAT_FIELDS; i++)
		fields[i] = strtoull(at, &at, 10);
	return true;
}

static void run_image(struct opener_job *job)
{
	struct errand *errand = (struct errand *)job;
	uint64_t fields[STAT_FIELDS];
	errand->result = PROC_NOTHING;
	if (!read_stat(errand->pid, fields) || fields[STAT_FLAGS] & KERNEL_THREAD ||
	    (fields[STAT_STATE] == 'Z' && !read_stat(locate_living_thread(errand->pid), fields)) ||
	    !fields[STAT_START_STACK])
		return;
	// The kernel maps a program before it notes where it has put it.
	errand->result =
		fields[STAT_START_CODE] && fields[STAT_END_CODE] ? PROC_READ : PROC_IN_EXEC;
	errand->image = (struct python_image){ fields[STAT_START_CODE], fields[STAT_END_CODE],
					       fields[STAT_START_STACK] };
}

static bool descends(int32_t pid, int32_t root)
{
	uint64_t fields[STAT_FIELDS];
	if (!read_stat(root, fields))
		return false;
	uint64_t started = fields[STAT_STARTED];
	for (unsigned left = MAX_GENERATIONS; left && pid != root; left--) {
		if (!read_stat(pid, fields) || fields[STAT_STARTED] < started)
			return false;
		pid = (int32_t)fields[STAT_PARENT];
	}
	return pid == root;
}

static void run_maps(struct opener_job *job)
{
	struct errand *errand = (struct errand *)job;
	if (errand->root < 0 || descends(errand->pid, errand->root))
		read_file(locate_living_thread(errand->pid), "maps", SCAN_MAX_MAPS_BYTES,
			  &errand->maps);
}

static void discard(struct opener_job *job)
{
	buf_deinit(&((struct errand *)job)->maps);
	free(job);
}

// NULL if it did not end in time.
static struct errand *send_on(struct opener *opener, struct errand model)
{
	struct errand *errand = mem_copy(&model, sizeof(model));
	return opener_call(opener, &errand->job) ? errand : NULL;
}

enum proc_result proc_image(struct opener *opener, int32_t pid, struct python_image *out)
{
	SCOPED(mem_release)
	struct errand *errand =
		send_on(opener, (struct errand){ { run_image, discard, STAT_LANE }, pid });
	if (!errand)
		return PROC_BLOCKED;
	*out = errand->image;
	return errand->result;
}

bool proc_maps(struct opener *opener, int32_t pid, int32_t root, struct buf *out)
{
	struct errand *errand =
		send_on(opener, (struct errand){ { run_maps, discard, MAPS_LANE }, pid, root });
	if (!errand)
		return false;
	buf_append(out, errand->maps.data, errand->maps.size);
	discard(&errand->job);
	return true;
}
