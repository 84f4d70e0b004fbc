#include "host/checks.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"
#include "host/capabilities.h"
#include "host/paths.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU // The kernel's fixed inode number for it.

// A setting under /proc/sys/kernel, or "unknown".
static const char *read_setting(const char *name, struct buf *text)
{
	SCOPED(mem_release) char *path = mem_printf("/proc/sys/kernel/%s", name);
	bool known = file_read(AT_FDCWD, path, KIB, text, &(struct error){ 0 });
	return known ? text_trim(buf_text(text)) : "unknown";
}

static bool check_sampling(struct error *err)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.disabled = 1 };
	SCOPED(fd_release)
	int fd = (int)syscall(SYS_perf_event_open, &attr, -1, MAX(sched_getcpu(), 0), -1,
			      PERF_FLAG_FD_CLOEXEC);
	int code = errno;
	if (fd >= 0)
		return true;
	if (code != EACCES && code != EPERM)
		return error_set(err, code,
				 "this kernel gives no perf events (%s). Use one built with "
				 "CONFIG_PERF_EVENTS, outside sandboxes such as gVisor",
				 strerror(code));
	SCOPED(buf_deinit) struct buf text = { 0 };
	const char *paranoid = read_setting("perf_event_paranoid", &text);
	if (capabilities_held() & (CAPABILITY(PERFMON) | CAPABILITY(SYS_ADMIN)))
		return error_set(
			err, code,
			"no permission to sample, in spite of the capability "
			"(kernel.perf_event_paranoid is %s). Allow perf_event_open in the "
			"seccomp, SELinux or AppArmor policy; above 2, some kernels accept "
			"only CAP_SYS_ADMIN",
			paranoid);
	return error_set(
		err, code,
		"no permission to sample the whole machine (kernel.perf_event_paranoid is "
		"%s). Run as root, or grant CAP_PERFMON (before Linux 5.8, CAP_SYS_ADMIN), "
		"outside any user namespace",
		paranoid);
}

static bool check_pid_namespace(struct error *err)
{
	struct stat namespace;
	if (stat("/proc/self/ns/pid", &namespace) == 0 ? namespace.st_ino == FIRST_PID_NAMESPACE
						       : access("/proc/self", F_OK) == 0)
		return true;
	return error_set(err, EXDEV,
			 "not in the host's PID namespace, so processes outside this container "
			 "cannot be told apart or named. Use `hostPID: true` in Kubernetes, or "
			 "--pid=host with Docker");
}

static bool check_kernel_names(struct error *err)
{
	// Per-CPU symbols may come first, with small addresses; hidden ones are all zeros.
	char text[4096] = { 0 };
	SCOPED(fd_release) int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0)
		for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
			if (strtoull(line, NULL, 16))
				return true;
	SCOPED(buf_deinit) struct buf setting = { 0 };
	return error_set(
		err, EPERM,
		"kernel addresses are hidden (kernel.kptr_restrict is %s), so kernel frames "
		"have no names. Grant CAP_SYSLOG, and keep kernel.kptr_restrict below 2",
		read_setting("kptr_restrict", &setting));
}

static bool need(uint64_t any_of, const char *name, const char *cost, struct error *err)
{
	return (capabilities_held() & any_of) || error_set(err, EPERM, "%s. Grant %s", cost, name);
}

static bool check_processes(struct error *err)
{
	return need(CAPABILITY(SYS_PTRACE), "CAP_SYS_PTRACE",
		    "binaries of other users' processes and of containers may be out of reach, "
		    "which leaves their frames unnamed",
		    err);
}

static bool check_files(struct error *err)
{
	return need(CAPABILITY(DAC_READ_SEARCH) | CAPABILITY(DAC_OVERRIDE), "CAP_DAC_READ_SEARCH",
		    "binaries that only their owners may read give no names", err);
}

static bool check_deleted_files(struct error *err)
{
	return need(CAPABILITY(CHECKPOINT_RESTORE) | CAPABILITY(SYS_ADMIN),
		    "CAP_CHECKPOINT_RESTORE (before Linux 5.9, CAP_SYS_ADMIN)",
		    "libraries that were deleted or replaced while in use give no names", err);
}

static bool check_locked_memory(struct error *err)
{
	return need(CAPABILITY(IPC_LOCK), "CAP_IPC_LOCK",
		    "ring buffers are bound by the limit on locked memory, so samples may be lost "
		    "at high rates",
		    err);
}

static bool check_memory_dir(struct error *err)
{
	SCOPED(mem_release) char *path = paths_memory_dir();
	return path || error_set(err, ENOSPC,
				 "no tmpfs with room is writable, so recordings go to the disk "
				 "unless --recording-dir names one. Mount a tmpfs on /dev/shm");
}

const struct host_check host_checks[] = {
	{ "sampling", "may sample every CPU", true, check_sampling },
	{ "pid-namespace", "sees every process of the host", false, check_pid_namespace },
	{ "kernel-names", "may read kernel addresses", false, check_kernel_names },
	{ "processes", "may inspect other users' processes", false, check_processes },
	{ "files", "may read other users' binaries", false, check_files },
	{ "deleted-files", "may open deleted binaries", false, check_deleted_files },
	{ "locked-memory", "may lock large ring buffers", false, check_locked_memory },
	{ "recordings", "has a memory-backed folder", false, check_memory_dir },
	{ NULL },
};
