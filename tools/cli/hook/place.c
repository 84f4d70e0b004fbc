#include "tools/cli/hook/place.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"

#define KEPT_BYTES 200 // Of a part that is too long for a file name.

static char *folder_name(const char *part)
{
	size_t size = strlen(part), kept = KEPT_BYTES;
	if (strcmp(part, "..") == 0)
		return mem_string("__");
	if (size <= NAME_MAX)
		return mem_string(part);
	while (kept && (part[kept] & 0xc0) == 0x80)
		kept--;
	return mem_printf("%.*s-%016" PRIx64, (int)kept, part, XXH3_64bits(part, size));
}

static bool descend(struct place *place, const char *part, struct error *err)
{
	SCOPED(mem_release) char *name = folder_name(part);
	SCOPED(mem_release) char *above = place->path;
	SCOPED(fd_release) int parent = fd_take(&place->dir);
	place->path = mem_printf("%s/%s", above, name);
	if (mkdirat(parent, name, 0777) < 0 && errno != EEXIST)
		return error_set(err, errno, "create folder %s: %m", place->path);
	place->dir = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (place->dir < 0 && (errno == ENOTDIR || errno == ELOOP))
		return error_set(err, errno, "%s must be a folder, not a file or a symbolic link",
				 place->path);
	return place->dir >= 0 || error_set(err, errno, "open folder %s: %m", place->path);
}

bool place_init(struct place *place, const char *root, const char *name, struct error *err)
{
	*place = (struct place){ .dir = -1 };
	struct error problem;
	bool made = file_make_dirs(root, 0777, &problem);
	place->path = realpath(root, NULL);
	// Even without its folder, a span can be stopped.
	SCOPED(mem_release)
	char *both = mem_printf("%s//%s", place->path ? place->path : root, name);
	XXH128_hash_t hash = XXH3_128bits(both, strlen(both));
	snprintf(place->key, sizeof(place->key), "%016" PRIx64 "%016" PRIx64, hash.high64,
		 hash.low64);
	if (!made) {
		*err = problem;
		return false;
	}
	place->dir = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (place->dir < 0 || !place->path)
		return error_set(err, errno, "open folder %s: %m", root);
	SCOPED(mem_release) char *parts = mem_string(name);
	bool inside = false;
	for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
		if (!*part || strcmp(part, ".") == 0)
			continue;
		if (!descend(place, part, err))
			return false;
		inside = true;
	}
	return inside || descend(place, "_", err);
}

void place_deinit(struct place *place)
{
	fd_release(&place->dir);
	free(place->path);
}
