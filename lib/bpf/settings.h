// What the loader tells every BPF program before it is verified.
#pragma once

#include <linux/types.h>

#define SETTINGS_SECTION ".rodata.settings"

struct settings {
	__u32 stack_bytes; // To copy of a stack whose end cannot be found.
	__u32 pid_namespace; // The inode of the recorder's; 0 for the machine's first.
};
