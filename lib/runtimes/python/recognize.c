#include "runtimes/python/recognize.h"

#include <fcntl.h>

#include "base/cursor.h"
#include "runtimes/python/versions.h"

#define FIRST_STABLE_LEVEL 0xc // Release candidates. Layouts still change in alphas and betas.
#define FINAL_RELEASE 0xf0

struct examination {
	struct recognizer *r;
	struct found found;
	uint64_t handle;
	enum parser_status status; // The first failure.
};

// How _PyRuntime begins in the versions that publish their offsets.
struct published_head {
	char cookie[8];
	uint64_t version, free_threaded;
};

// A build with one of these lays its objects out differently, or may.
static const struct {
	const char *symbol;
	enum python_refusal refusal;
} odd_builds[] = {
	{ "_Py_DecRefShared", PYTHON_FREE_THREADED },
	{ "_Py_NegativeRefcount", PYTHON_DEBUG_BUILD },
	{ "PyModule_Create2TraceRefs", PYTHON_DEBUG_BUILD },
};

struct file_read {
	struct opener_job job;
	int fd;
	uint64_t offset;
	uint8_t bytes[PYTHON_PUBLISHED_BYTES];
};

static void run_read(struct opener_job *job)
{
	struct file_read *read = (struct file_read *)job;
	int fd = locate_reopen(read->fd);
	if (pread(fd, read->bytes, sizeof(read->bytes), (off_t)read->offset) < 0)
		memset(read->bytes, 0, sizeof(read->bytes));
	fd_release(&fd);
}

static void discard_read(struct opener_job *job)
{
	fd_release(&((struct file_read *)job)->fd);
	free(job);
}

// What the file has at a link-time address. `out` is left alone if it has nothing there.
static void read_at(struct examination *e, uint64_t address, void *out, size_t size)
{
	const struct binary_info *info = &e->r->info;
	const struct binary_segment *segment = info->segments, *end = segment + info->segment_count;
	while (segment < end && address - segment->address >= segment->size)
		segment++;
	if (segment == end)
		return;
	struct file_read *read = mem_zeroed(1, sizeof(*read));
	read->job = (struct opener_job){ run_read, discard_read, e->found.lane };
	read->fd = fcntl(e->found.file.fd, F_DUPFD_CLOEXEC, 0);
	read->offset = segment->offset + (address - segment->address);
	if (!opener_call(e->r->finder.opener, &read->job)) {
		e->status = PARSER_FORGOTTEN;
		return;
	}
	memcpy(out, read->bytes, size);
	discard_read(&read->job);
}

static uint64_t find(struct examination *e, const char *symbol)
{
	uint64_t address = 0;
	if (e->status == PARSER_OK)
		e->status = parser_find_symbol(e->r->parser, e->handle, symbol, &e->r->room,
					       &address, &(struct error){ 0 });
	return e->status == PARSER_OK ? address : 0;
}

static uint32_t find_version(struct examination *e)
{
	uint64_t address = find(e, "Py_Version"), stated = 0;
	if (address) {
		read_at(e, address, &stated, sizeof(stated));
		return (uint32_t)stated;
	}
	for (size_t i = python_version_count; i--;) {
		const struct python_version *version = &python_versions[i];
		if (version->first_symbol && find(e, version->first_symbol))
			return version->major << 24 | version->minor << 16 | FINAL_RELEASE;
	}
	return 0;
}

static bool take_offset(const uint8_t *published, uint16_t at, uint16_t *out)
{
	uint64_t offset = load_u64(published, at / sizeof(offset));
	*out = (uint16_t)offset;
	return offset <= UINT16_MAX;
}

static bool take_route(const uint8_t *published, const struct python_route *at,
		       struct python_instance *out)
{
	struct published_head head;
	memcpy(&head, published, sizeof(head));
	struct python_route *route = &out->route;
	return memcmp(head.cookie, "xdebugpy", sizeof(head.cookie)) == 0 &&
	       head.version == out->version && !head.free_threaded &&
	       take_offset(published, at->interpreters, &route->interpreters) &&
	       take_offset(published, at->interpreter_next, &route->interpreter_next) &&
	       take_offset(published, at->interpreter_threads, &route->interpreter_threads) &&
	       take_offset(published, at->thread_next, &route->thread_next) &&
	       take_offset(published, at->thread_id, &route->thread_id) &&
	       take_offset(published, at->thread_frame, &route->thread_frame);
}

void python_choose_layout(const uint8_t published[PYTHON_PUBLISHED_BYTES],
			  struct python_instance *out)
{
	out->refusal = PYTHON_UNKNOWN_VERSION;
	for (size_t i = 0; i < python_version_count; i++) {
		const struct python_version *version = &python_versions[i];
		if (out->version >> 16 != (version->major << 8 | version->minor))
			continue;
		out->layout = (uint8_t)i;
		out->route = version->route;
		bool usable = (out->version >> 4 & 15) >= FIRST_STABLE_LEVEL &&
			      (!version->published.interpreters ||
			       take_route(published, &version->published, out));
		out->refusal = usable ? PYTHON_ACCEPTED : PYTHON_UNKNOWN_BUILD;
	}
}

// Gives _PyRuntime's link-time address, or for a version too old to have it, some other.
static bool examine(struct examination *e, struct python_instance *out)
{
	uint64_t any = find(e, "Py_GetVersion");
	if (!any || !e->r->info.is_64_bit)
		return false;
	uint64_t runtime = find(e, "_PyRuntime");
	*out = (struct python_instance){ runtime ? runtime : any, runtime ? find_version(e) : 0 };
	uint8_t published[PYTHON_PUBLISHED_BYTES] = { 0 };
	read_at(e, out->runtime, published, sizeof(published));
	python_choose_layout(published, out);
	for (size_t i = 0; i < ARRAY_SIZE(odd_builds); i++)
		if (find(e, odd_builds[i].symbol))
			out->refusal = odd_builds[i].refusal;
	return true;
}

enum recognition python_recognize(struct recognizer *r, const struct file_claim *claim,
				  const struct witness *witness, uint64_t offset,
				  struct python_instance *out)
{
	struct examination e = { r, FOUND_NOTHING };
	uint64_t timeouts = r->finder.timeouts;
	if (!finder_mapped(&r->finder, claim, witness, false, &e.found))
		return r->finder.timeouts > timeouts ? RECOGNIZED_TOO_LATE : RECOGNIZED_NOTHING;
	e.status =
		parser_open(r->parser, e.found.readable, &e.handle, &r->info, &(struct error){ 0 });
	uint64_t bias = 0;
	bool is_python = e.status == PARSER_OK && examine(&e, out) &&
			 binary_load_bias(r->info.segments, r->info.segment_count, 0,
					  witness->end - witness->start, offset, &bias);
	if (e.handle)
		parser_close(r->parser, e.handle);
	found_release(&e.found);
	if (e.status == PARSER_FORGOTTEN)
		return RECOGNIZED_TOO_LATE;
	if (!is_python || e.status != PARSER_OK)
		return RECOGNIZED_OTHER;
	out->runtime += bias;
	return RECOGNIZED_PYTHON;
}
