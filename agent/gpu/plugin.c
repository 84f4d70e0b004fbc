#include "agent/gpu/plugin.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/text.h"

#define MAX_LINKS 16

static bool is_trusted(uid_t user)
{
	struct stat program;
	return user == 0 || user == geteuid() ||
	       (stat(CHILD_SELF, &program) == 0 && user == program.st_uid);
}

static bool check_entry(const char *path, struct stat *entry, struct error *err)
{
	if (lstat(path, entry) < 0)
		return error_set(err, errno, "%s: %m", path);
	if (!is_trusted(entry->st_uid))
		return error_set(err, EPERM, "%s belongs to user %u, and must be root's", path,
				 entry->st_uid);
	// In a folder like /tmp, others cannot replace what is not theirs.
	bool sticky = S_ISDIR(entry->st_mode) && entry->st_mode & S_ISVTX;
	if (entry->st_mode & (S_IWGRP | S_IWOTH) && !sticky && !S_ISLNK(entry->st_mode))
		return error_set(err, EPERM, "%s can be written by others than its owner", path);
	return true;
}

// Checks each step up to the first link. If there is one, *next is the path with it followed.
static bool check_steps(const char *path, char **next, struct error *err)
{
	struct stat entry;
	if (!check_entry("/", &entry, err))
		return false;
	for (const char *name = path + 1, *end = path; *end; name = end + 1) {
		end = strchrnul(name, '/');
		SCOPED(mem_release) char *step = mem_printf("%.*s", (int)(end - path), path);
		if (!check_entry(step, &entry, err))
			return false;
		if (!S_ISLNK(entry.st_mode))
			continue;
		char target[PATH_MAX] = "";
		if (readlink(step, target, sizeof(target) - 1) < 0)
			return error_set(err, errno, "%s: %m", step);
		int kept = *target == '/' ? 0 : (int)(name - path);
		*next = mem_printf("%.*s%s%s", kept, path, target, end);
		return true;
	}
	return S_ISREG(entry.st_mode) || error_set(err, EINVAL, "%s is not a file", path);
}

bool gpu_plugin_check(const char *path, struct error *err)
{
	// The loader would put something else in the place of $ORIGIN, $LIB or $PLATFORM.
	if (strchr(path, '$'))
		return error_set(err, EINVAL, "%s has a $ in its path", path);
	SCOPED(mem_release) char *current = mem_string(path);
	for (int links = 0; links <= MAX_LINKS; links++) {
		char *next = NULL;
		if (!check_steps(current, &next, err))
			return false;
		if (!next)
			return true;
		free(current);
		current = next;
	}
	return error_set(err, ELOOP, "%s goes through more than %d links", path, MAX_LINKS);
}

static bool check_source(const struct perfsnap_source *source, struct error *err)
{
	if (!source)
		return error_set(err, EINVAL, "perfsnap_plugin() returned NULL");
	if (!source->version)
		return error_set(err, EINVAL, "its version must be PERFSNAP_PLUGIN_VERSION");
	if (!source->open || !source->read)
		return error_set(err, EINVAL, "it lacks open() or read()");
	if (!source->probes || !source->probe_count || source->probe_count > PERFSNAP_MAX_PROBES)
		return error_set(err, EINVAL, "it must have from 1 to %d probes",
				 PERFSNAP_MAX_PROBES);
	return true;
}

const struct perfsnap_source *gpu_plugin_load(const char *path, struct error *err)
{
	if (!gpu_plugin_check(path, err))
		return NULL;
	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!handle) {
		error_format(err, ENOENT, "%s", dlerror());
		return NULL;
	}
	__typeof__(perfsnap_plugin) *entry = dlsym(handle, "perfsnap_plugin");
	if (!entry) {
		error_format(err, EINVAL, "%s does not export perfsnap_plugin()", path);
		return NULL;
	}
	const struct perfsnap_source *source = entry();
	return check_source(source, err) ? source : NULL;
}
