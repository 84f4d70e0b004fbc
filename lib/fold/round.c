// Works out what machine and moment a recording is of.
#include <stdio.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "fold/state.h"
#include "symbols/system.h"

#define MAX_LOOKUPS 256
#define TIMESTAMP_ERROR (5 * MILLISECOND) // Files are stamped by the kernel's tick.

int64_t round_wall_offset(const struct folder *f)
{
	if (f->surroundings.known)
		return f->surroundings.wall_offset;
	if (f->header.has_wall_offset)
		return f->header.wall_offset;
	if (f->survey.written > 0 && f->survey.written < PERF_MAX_TIME && f->survey.last)
		return f->survey.written + TIMESTAMP_ERROR - f->survey.last;
	return INT64_MAX;
}

// One file goes on from another if it is of the same host and not from before it.
static void forget_other_machine(struct folder *f)
{
	char host[sizeof(f->host)];
	snprintf(host, sizeof(host), "%s %s", f->header.hostname, f->header.kernel_release);
	bool goes_on = strcmp(host, f->host) == 0 && f->survey.first > f->latest - SECOND &&
		       !f->surroundings.known;
	text_copy(f->host, sizeof(f->host), host);
	if (f->options.live || f->surroundings.fresh || goes_on)
		return;
	table_deinit(&f->table);
	cgroups_deinit(&f->cgroups);
	kept_labels_deinit(&f->labels);
	kernel_reset(&f->kernel);
	surroundings_deinit(&f->surroundings);
	f->latest = 0;
	if (f->doubt_until < f->survey.first || f->doubt_until > f->survey.last)
		f->doubt_from = f->doubt_until = 0;
}

static void choose_arch(struct folder *f, const char *own)
{
	const char *arch = *f->header.arch ? f->header.arch : own;
	f->arch = strcmp(arch, "x86_64") == 0 ? UNWIND_X86_64 : UNWIND_ARM64;
	f->can_unwind = f->arch == UNWIND_X86_64 || strcmp(arch, "aarch64") == 0 ||
			strcmp(arch, "arm64") == 0;
}

static void describe_kernel(struct folder *f, const struct utsname *own)
{
	struct kernel *kernel = &f->kernel;
	kernel->same_host = f->same_host;
	kernel->same_release = strcmp(f->header.kernel_release, own->release) == 0;
	// A copied file looks newer than it is, but no boot has a record from its own future.
	int64_t uptime = clock_read(CLOCK_BOOTTIME);
	kernel->same_boot = f->same_host && f->survey.written > clock_wall() - uptime &&
			    (f->survey.last < uptime + HOUR || f->header.has_wall_offset);
	const struct perf_build_id *listed = perf_header_build_id(&f->header, "[kernel.kallsyms]");
	if (listed)
		kernel->build_id = build_id_from_perf(listed);
	kernel_begin_round(kernel);

	SCOPED(buf_deinit) struct buf vdso = { 0 };
	if (f->surroundings.vdso.size)
		buf_append(&vdso, f->surroundings.vdso.data, f->surroundings.vdso.size);
	else if (kernel_is_ours(kernel))
		system_append_vdso(&vdso);
	modules_set_vdso(f->modules, vdso.data, vdso.size);
}

void round_begin(struct folder *f)
{
	if (f->survey.begun)
		return;
	f->survey.begun = true;
	forget_other_machine(f);
	f->surroundings.fresh = false;
	struct utsname own = { 0 };
	uname(&own);
	f->same_host = f->options.live || strcmp(f->header.hostname, own.nodename) == 0;
	f->wall_offset = round_wall_offset(f);
	f->lookups_left = f->options.live ? MAX_LOOKUPS : 0;
	f->round = modules_begin_round(f->modules, f->same_host, f->survey.written);
	choose_arch(f, own.machine);
	describe_kernel(f, &own);
	struct runtime_host *host = &f->runtimes.host;
	host->replaying = f->surroundings.known && !f->options.live;
	host->same_host = f->same_host;
	host->monotonic = f->header.events.count && f->header.events.items[0].monotonic;
	host->written = f->survey.written;
	host->wall_offset = f->wall_offset;
	runtimes_begin_round(&f->runtimes);
}
