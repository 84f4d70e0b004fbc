#include "agent/labels/rank.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

// The value, or NULL. A variable that the end cuts short is not looked at.
static const char *value_of(const char *environment, size_t size, const char *name)
{
	size_t length = strlen(name);
	for (const char *at = environment, *end;
	     (end = memchr(at, 0, size - (size_t)(at - environment))); at = end + 1)
		if (strncmp(at, name, length) == 0 && at[length] == '=')
			return at + length + 1;
	return NULL;
}

void rank_find(const char *environment, size_t size, const char *const *variables,
	       char rank[RANK_BYTES])
{
	for (*rank = 0; *variables && !*rank; variables++) {
		const char *value = value_of(environment, size, *variables);
		size_t digits = value ? strspn(value, "0123456789") : 0;
		if (digits && digits < RANK_BYTES && !value[digits])
			text_copy(rank, RANK_BYTES, value);
	}
}

bool rank_read(int32_t pid, const char *const *variables, char rank[RANK_BYTES])
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/environ", pid);
	SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	// It never moves, so that one wipe leaves no copy.
	SCOPED(mem_release) char *environment = mem_resize(NULL, RANK_MAX_ENVIRONMENT, 1);
	ssize_t size = read(fd, environment, RANK_MAX_ENVIRONMENT);
	if (size <= 0)
		return false;
	rank_find(environment, (size_t)size, variables, rank);
	explicit_bzero(environment, (size_t)size);
	return true;
}
