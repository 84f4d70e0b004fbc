#include "perfdata/header.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define MAX_IDS (16 * 1000 * 1000)
#define MISC_BUILD_ID_SIZE (1 << 15)

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_VERSION = 5,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_EVENT_DESC = 12,
	FEATURE_DIR_FORMAT = 24,
	FEATURE_CLOCK_DATA = 29,
};

void perf_header_deinit(struct perf_header *header)
{
	vec_free(&header->events);
	map_deinit(&header->event_by_id);
	strtab_deinit(&header->build_id_paths);
	vec_free(&header->build_ids);
	*header = (struct perf_header){ 0 };
}

// For recordings that do not name their events.
static void name_by_number(struct perf_event *event)
{
	static const char *const hardware[] = { "cycles",
						"instructions",
						"cache-references",
						"cache-misses",
						"branches",
						"branch-misses",
						"bus-cycles",
						"stalled-cycles-frontend",
						"stalled-cycles-backend",
						"ref-cycles" };
	static const char *const software[] = {
		"cpu-clock",	    "task-clock",   "page-faults",  "context-switches",
		"cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
		"emulation-faults", "dummy",	    "bpf-output",   "cgroup-switches"
	};
	if (event->type == PERF_TYPE_HARDWARE && event->config < ARRAY_SIZE(hardware))
		snprintf(event->name, sizeof(event->name), "%s", hardware[event->config]);
	else if (event->type == PERF_TYPE_SOFTWARE && event->config < ARRAY_SIZE(software))
		snprintf(event->name, sizeof(event->name), "%s", software[event->config]);
	else
		snprintf(event->name, sizeof(event->name), "event-%u-0x%" PRIx64, event->type,
			 event->config);
}

bool perf_header_add_event(struct perf_header *header, struct cursor attr, struct cursor ids,
			   struct error *err)
{
	if (attr.size < PERF_ATTR_SIZE_VER0)
		return error_set(err, EBADMSG, "an event's description has only %zu bytes",
				 attr.size);
	if (header->events.count == PERF_MAX_EVENTS ||
	    header->event_by_id.count + ids.size / 8 > MAX_IDS)
		return error_set(err, EFBIG, "more than the limit of %d events or %d ids",
				 PERF_MAX_EVENTS, MAX_IDS);
	// Older perfs write a shorter struct and newer ones a longer one.
	struct perf_event_attr fields = { 0 };
	cursor_copy(&attr, &fields, MIN(attr.size, sizeof(fields)));
	struct perf_event event = {
		.config = fields.config,
		.period = fields.sample_period,
		.sample_type = fields.sample_type,
		.read_format = fields.read_format,
		.branch_sample_type = fields.branch_sample_type,
		.user_registers = fields.sample_regs_user,
		.type = fields.type,
		.by_frequency = fields.freq,
		.sample_id_all = fields.sample_id_all,
		.no_user_chain = fields.exclude_callchain_user,
		.monotonic = fields.use_clockid && fields.clockid == CLOCK_MONOTONIC,
	};
	name_by_number(&event);
	vec_push(&header->events, event);
	while (cursor_left(&ids) >= sizeof(uint64_t))
		map_put(&header->event_by_id, cursor_u64(&ids), header->events.count);
	header->events_changed = true;
	return true;
}

static struct cursor take_string(struct cursor *section)
{
	uint32_t size = cursor_u32(section);
	const uint8_t *text = cursor_take(section, size, 1);
	return cursor_over(text, text ? size : 0);
}

// An empty text leaves what was there.
static void copy_text(char *out, size_t capacity, struct cursor text)
{
	size_t length =
		text.size ? strnlen((const char *)text.data, MIN(text.size, capacity - 1)) : 0;
	if (length) {
		memset(out, 0, capacity);
		memcpy(out, text.data, length);
	}
}

static void name_event(struct perf_header *header, size_t position, struct cursor name)
{
	if (position >= header->events.count)
		return;
	struct perf_event *event = &header->events.items[position];
	copy_text(event->name, sizeof(event->name), name);
	header->events_changed = true;
}

void perf_header_name_event(struct perf_header *header, uint64_t id, struct cursor name)
{
	name_event(header, map_get(&header->event_by_id, id) - 1, name);
}

static void read_event_names(struct perf_header *header, struct cursor *section)
{
	uint32_t count = cursor_u32(section), attr_size = cursor_u32(section);
	for (uint32_t i = 0; i < count && !section->overrun; i++) {
		cursor_take(section, attr_size, 1);
		uint32_t id_count = cursor_u32(section);
		struct cursor name = take_string(section);
		const uint8_t *ids = cursor_take(section, id_count, sizeof(uint64_t));
		if (ids && id_count)
			perf_header_name_event(header, load_u64(ids, 0), name);
		else
			name_event(header, i, name);
	}
}

bool perf_header_add_build_id(struct perf_header *header, struct cursor *entries)
{
	struct perf_event_header head;
	cursor_copy(entries, &head, sizeof(head));
	size_t size = MAX(head.size, sizeof(head)) - sizeof(head);
	struct cursor entry = cursor_over(cursor_take(entries, size, 1), size);
	if (entries->overrun)
		return false;
	struct perf_build_id id;
	cursor_u32(&entry); // pid
	cursor_copy(&entry, id.bytes, sizeof(id.bytes));
	id.size = (uint8_t)cursor_u32(&entry);
	if (entry.overrun || !entry.data)
		return false;
	if (!(head.misc & MISC_BUILD_ID_SIZE) || id.size > PERF_BUILD_ID_BYTES)
		id.size = PERF_BUILD_ID_BYTES;
	unsigned mode = head.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER ||
	    header->build_ids.count == PERF_MAX_BUILD_IDS)
		return true;
	const char *path = (const char *)entry.data + entry.pos;
	uint32_t position =
		strtab_add(&header->build_id_paths, path, strnlen(path, cursor_left(&entry)));
	if (position == header->build_ids.count)
		vec_push(&header->build_ids, id);
	else if (memcmp(header->build_ids.items[position].bytes, id.bytes, sizeof(id.bytes)) != 0)
		header->build_ids.items[position].size = 0; // Two files had this path.
	return true;
}

const struct perf_build_id *perf_header_build_id(const struct perf_header *header, const char *path)
{
	uint32_t position;
	if (!strtab_find(&header->build_id_paths, path, strlen(path), &position))
		return NULL;
	return header->build_ids.items[position].size ? &header->build_ids.items[position] : NULL;
}

static void read_clock(struct perf_header *header, struct cursor *section)
{
	uint32_t version = cursor_u32(section);
	cursor_u32(section); // Which clock.
	uint64_t wall = cursor_u64(section), own = cursor_u64(section);
	if (version == 1 && !section->overrun && (wall | own) < UINT64_C(1) << 61) {
		header->has_wall_offset = true;
		header->wall_offset = (int64_t)(wall - own);
	}
}

bool perf_header_add_feature(struct perf_header *header, uint64_t feature, struct cursor section)
{
	if (!section.size)
		return true;
	switch (feature) {
	case FEATURE_BUILD_ID:
		while (cursor_left(&section))
			if (!perf_header_add_build_id(header, &section))
				return false;
		break;
	case FEATURE_HOSTNAME:
		copy_text(header->hostname, sizeof(header->hostname), take_string(&section));
		break;
	case FEATURE_OSRELEASE:
		copy_text(header->kernel_release, sizeof(header->kernel_release),
			  take_string(&section));
		break;
	case FEATURE_VERSION:
		copy_text(header->perf_version, sizeof(header->perf_version),
			  take_string(&section));
		break;
	case FEATURE_ARCH:
		copy_text(header->arch, sizeof(header->arch), take_string(&section));
		break;
	case FEATURE_NRCPUS:
		cursor_u32(&section); // Configured; the online ones follow.
		header->cpus = cursor_u32(&section);
		break;
	case FEATURE_EVENT_DESC:
		read_event_names(header, &section);
		break;
	case FEATURE_DIR_FORMAT:
		header->is_directory = true;
		break;
	case FEATURE_CLOCK_DATA:
		read_clock(header, &section);
		break;
	default:
		break;
	}
	return !section.overrun;
}
