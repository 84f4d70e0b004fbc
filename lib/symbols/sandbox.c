#include "symbols/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "base/mem.h"

#define NOBODY 65534
#define MAX_DESCRIPTORS 512 // Their table is the kernel's memory, which no other limit counts.

static bool drop_privileges(struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[2] = { 0 }, none[2] = { 0 };
	if (syscall(SYS_capget, &header, held) < 0)
		return error_set(err, errno, "read capabilities: %m");
	// These two need capabilities that may be missing; no_new_privs covers for the first.
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
		capability++;
	// The parent has what we have. Without CAP_KILL it could not end a child of another user.
	if ((held[0].effective & CAP_TO_MASK(CAP_KILL)) && setresgid(NOBODY, NOBODY, NOBODY) == 0) {
		(void)setgroups(0, NULL);
		if (setresuid(NOBODY, NOBODY, NOBODY) < 0 && errno != EPERM && errno != EINVAL)
			return error_set(err, errno, "change user: %m");
	}
	if (syscall(SYS_capset, &header, none) < 0)
		return error_set(err, errno, "drop capabilities: %m");
	// A change of user resets the last two.
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return error_set(err, errno, "prctl: %m");
	return true;
}

static bool lower_limit(int resource, rlim_t most, struct error *err)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	getrlimit(resource, &limit);
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, most);
	return setrlimit(resource, &limit) == 0 || error_set(err, errno, "set a limit: %m");
}

// glibc's fstat() is newfstatat(fd, "", ...), and a filter cannot see that the path is empty. So
// that call traps, and is made here as a plain fstat.
static void redo_as_fstat(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#ifdef __x86_64__
	__typeof__(machine->gregs[0]) *result = &machine->gregs[REG_RAX];
	long fd = machine->gregs[REG_RDI], path = machine->gregs[REG_RSI];
	long status = machine->gregs[REG_RDX];
#else
	__typeof__(machine->regs[0]) *result = &machine->regs[0];
	long fd = machine->regs[0], path = machine->regs[1], status = machine->regs[2];
#endif
	int saved = errno;
	if (path && *(const char *)path)
		*result = -EPERM;
	else
		*result = syscall(SYS_fstat, fd, status) < 0 ? -errno : 0;
	errno = saved;
}

static int add_rules(scmp_filter_ctx filter, int socket)
{
	static const int always[] = {
		SCMP_SYS(brk),		SCMP_SYS(munmap),	  SCMP_SYS(mremap),
		SCMP_SYS(pread64),	SCMP_SYS(fstat),	  SCMP_SYS(close),
		SCMP_SYS(ppoll),	SCMP_SYS(clock_gettime),  SCMP_SYS(getrandom),
		SCMP_SYS(sysinfo),	SCMP_SYS(getpid),	  SCMP_SYS(gettid),
		SCMP_SYS(rt_sigreturn), SCMP_SYS(rt_sigprocmask), SCMP_SYS(restart_syscall),
		SCMP_SYS(sigaltstack),	SCMP_SYS(exit_group),
	};
	const struct {
		int call;
		struct scmp_arg_cmp test;
	} only_if[] = {
		{ SCMP_SYS(mprotect), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
		{ SCMP_SYS(madvise), SCMP_A2(SCMP_CMP_LE, MADV_DONTNEED, 0) },
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0) },
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFL, 0) },
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_DUPFD_CLOEXEC, 0) },
		{ SCMP_SYS(recvmsg), SCMP_A0(SCMP_CMP_EQ, socket, 0) },
		{ SCMP_SYS(writev), SCMP_A0(SCMP_CMP_EQ, socket, 0) },
		{ SCMP_SYS(write), SCMP_A0(SCMP_CMP_EQ, STDERR_FILENO, 0) },
		{ SCMP_SYS(futex), SCMP_A1(SCMP_CMP_EQ, FUTEX_WAKE_PRIVATE, 0) }, // pthread_once()
		{ SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, getpid(), 0) }, // abort()
	};
	int code = seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(newfstatat), 0);
	if (!code) // The limit on data does not count shared memory or stacks.
		code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 2,
					SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0),
					SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_SHARED | MAP_GROWSDOWN, 0));
	for (size_t i = 0; !code && i < ARRAY_SIZE(always); i++)
		code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, always[i], 0);
	for (size_t i = 0; !code && i < ARRAY_SIZE(only_if); i++)
		code = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, only_if[i].call, 1,
					      &only_if[i].test);
	return code;
}

static bool load_filter(int socket, struct error *err)
{
	struct sigaction trap = { .sa_sigaction = redo_as_fstat, .sa_flags = SA_SIGINFO };
	sigaction(SIGSYS, &trap, NULL);
	// A refusal and not death, because libdw looks for split and shared debug files by itself.
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int code = filter ? add_rules(filter, socket) : -ENOSYS;
	if (!code)
		code = seccomp_load(filter);
	seccomp_release(filter);
	return !code || error_set(err, -code, "load a seccomp filter: %s", strerror(-code));
}

bool sandbox_enter(int socket, size_t data_limit, struct error *err)
{
	return drop_privileges(err) && lower_limit(RLIMIT_CORE, 0, err) &&
	       lower_limit(RLIMIT_DATA, data_limit, err) &&
	       lower_limit(RLIMIT_NOFILE, MAX_DESCRIPTORS, err) && load_filter(socket, err);
}
