#include "fold/context.h"

#include "base/file.h"
#include "fold/context_frame.h"
#include "process/cgroups.h"
#include "process/scan.h"
#include "symbols/system.h"

// Messages that follow one another read as one, so each process is packed as soon as it is read.
static void append(struct buf *out, const Perfsnap__Context__Context *message)
{
	size_t size = perfsnap__context__context__get_packed_size(message);
	out->size += perfsnap__context__context__pack(message, buf_reserve(out, size));
}

static void append_process(void *out, const process_reading *reading)
{
	Perfsnap__Context__Context message = PERFSNAP__CONTEXT__CONTEXT__INIT;
	process_reading *list = (process_reading *)reading;
	message.n_processes = 1;
	message.processes = &list;
	append(out, &message);
}

static void append_cgroup(void *out, uint64_t id, const char *path)
{
	Perfsnap__Context__Context message = PERFSNAP__CONTEXT__CONTEXT__INIT;
	Perfsnap__Context__Cgroup cgroup = PERFSNAP__CONTEXT__CGROUP__INIT, *list = &cgroup;
	cgroup.id = id;
	cgroup.path = (ProtobufCBinaryData){ strlen(path), (uint8_t *)path };
	message.n_cgroups = 1;
	message.cgroups = &list;
	append(out, &message);
}

static void append_labels(struct buf *out, const struct profile *profile, uint32_t set)
{
	size_t count;
	const struct profile_label *labels = profile_labels(profile, set, &count);
	for (size_t i = 0; i < 2 * count; i++) {
		const char *text =
			profile_text(profile, i % 2 ? labels[i / 2].value : labels[i / 2].key);
		buf_append(out, text, strlen(text) + 1);
	}
}

static void append_labelled(struct buf *out, const struct profile *profile,
			    const struct profile_process *process)
{
	SCOPED(buf_deinit) struct buf labels = { 0 };
	append_labels(&labels, profile, profile->labels);
	append_labels(&labels, profile, process->labels);
	const char *name = profile_text(profile, process->name);
	Perfsnap__Context__Context message = PERFSNAP__CONTEXT__CONTEXT__INIT;
	Perfsnap__Context__Labelled labelled = PERFSNAP__CONTEXT__LABELLED__INIT, *list = &labelled;
	labelled.pid = process->pid;
	labelled.name = (ProtobufCBinaryData){ strlen(name), (uint8_t *)name };
	labelled.labels = (ProtobufCBinaryData){ labels.size, labels.data };
	message.n_labelled = 1;
	message.labelled = &list;
	append(out, &message);
}

static void append_kernel(struct buf *out)
{
	SCOPED(buf_deinit) struct buf symbols = { 0 };
	SCOPED(buf_deinit) struct buf modules = { 0 };
	SCOPED(buf_deinit) struct buf vdso = { 0 };
	if (!file_read(AT_FDCWD, "/proc/kallsyms", SYSTEM_MAX_KALLSYMS, &symbols,
		       &(struct error){ 0 }))
		symbols.size = 0;
	system_append_modules(&modules);
	system_append_vdso(&vdso);
	struct build_id id = system_kernel_id();
	Perfsnap__Context__Context message = PERFSNAP__CONTEXT__CONTEXT__INIT;
	message.kallsyms = (ProtobufCBinaryData){ symbols.size, symbols.data };
	message.kernel_modules = (ProtobufCBinaryData){ modules.size, modules.data };
	message.kernel_build_id = (ProtobufCBinaryData){ id.size, id.bytes };
	message.vdso = (ProtobufCBinaryData){ vdso.size, vdso.data };
	append(out, &message);
}

void context_capture(const struct context_request *request, struct buf *out)
{
	size_t start = out->size;
	struct context_frame frame = { CONTEXT_MAGIC, CONTEXT_VERSION };
	buf_append(out, &frame, sizeof(frame));
	Perfsnap__Context__Context message = PERFSNAP__CONTEXT__CONTEXT__INIT;
	message.wall_offset = request->wall_offset;
	message.base_period = request->base_period;
	message.begin = request->begin;
	message.rate_since = request->rate_since;
	message.rate_period = request->rate_period;
	message.horizon = request->horizon;
	if (request->notes)
		message.notes = (ProtobufCBinaryData){ request->notes->size, request->notes->data };
	message.waits_since = request->waits_since;
	message.waits_until = request->waits_until;
	if (request->waiting)
		message.waiting =
			(ProtobufCBinaryData){ request->waiting->size, request->waiting->data };
	message.scan_time = request->processes ? clock_monotonic() : 0;
	append(out, &message);
	if (request->processes) {
		scan_all(append_process, out);
		cgroups_walk(append_cgroup, out);
	}
	if (request->kernel)
		append_kernel(out);
	for (size_t i = 1; request->labelled && i < request->labelled->processes.count; i++)
		append_labelled(out, request->labelled, &request->labelled->processes.items[i]);
	frame.size = (uint32_t)(out->size - start - sizeof(frame));
	memcpy(out->data + start, &frame, sizeof(frame));
}

bool context_recognize(const uint8_t *data, size_t size)
{
	return size >= strlen(CONTEXT_MAGIC) &&
	       memcmp(data, CONTEXT_MAGIC, strlen(CONTEXT_MAGIC)) == 0;
}
