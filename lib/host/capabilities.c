#include "host/capabilities.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_USER_NAMESPACE 0xeffffffdU // The kernel's fixed inode number for it.

uint64_t capabilities_held(void)
{
	struct stat namespace;
	if (stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != FIRST_USER_NAMESPACE)
		return 0;
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct halves[2] = { 0 };
	syscall(SYS_capget, &header, halves);
	return (uint64_t)halves[1].effective << 32 | halves[0].effective;
}

void capabilities_pass_on(uint64_t wanted)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct halves[2] = { 0 };
	if (syscall(SYS_capget, &header, halves) < 0)
		return;
	halves[0].inheritable |= halves[0].permitted & (uint32_t)wanted;
	halves[1].inheritable |= halves[1].permitted & (uint32_t)(wanted >> 32);
	syscall(SYS_capset, &header, halves);
	for (unsigned long bit = 0; bit < 64; bit++)
		if (wanted >> bit & 1)
			prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, bit, 0UL, 0UL);
}
