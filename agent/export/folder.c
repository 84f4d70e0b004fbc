#include "agent/export/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"

bool folder_each(int dir, void (*visit)(void *context, const char *name, const struct stat *status),
		 void *context, struct error *err)
{
	DIR *listing = listing_open(dir, ".");
	if (!listing)
		return error_set(err, errno, "list: %m");
	for (struct dirent *entry; (errno = 0, entry = readdir(listing));) {
		struct stat status;
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
			visit(context, entry->d_name, &status);
	}
	bool ok = errno == 0 || error_set(err, errno, "list: %m");
	closedir(listing);
	return ok;
}
