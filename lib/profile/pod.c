#include "profile/pod.h"

#include <string.h>

#define PREFIX "pod"
#define STATIC_UID_LENGTH 32 // A static pod's is a hash, with no dashes.

bool pod_uid_of(const char *cgroup, char uid[POD_UID_BYTES])
{
	*uid = 0;
	for (const char *at = cgroup; at && (at = strstr(at, PREFIX));) {
		bool starts_word = at > cgroup && (at[-1] == '/' || at[-1] == '-');
		at += strlen(PREFIX);
		size_t length = strspn(at, "0123456789abcdef-_");
		if (!starts_word || (length != STATIC_UID_LENGTH && length != POD_UID_BYTES - 1))
			continue;
		memcpy(uid, at, length);
		uid[length] = 0;
	}
	for (char *at = uid; (at = strchr(at, '_'));)
		*at = '-';
	return *uid;
}
