#include "temp_folder.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>

#include "base/file.h"
#include "unit.h"

static char folder[32];
static int previous = -1;

int temp_folder_enter(__attribute__((unused)) void **state)
{
	snprintf(folder, sizeof(folder), "/tmp/perfsnap-unit-XXXXXX");
	previous = open(".", O_PATH | O_CLOEXEC);
	return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
			__attribute__((unused)) int type, __attribute__((unused)) struct FTW *walk)
{
	return remove(path);
}

int temp_folder_leave(__attribute__((unused)) void **state)
{
	int failed = fchdir(previous);
	fd_release(&previous);
	return failed || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void temp_folder_write(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");
	require(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

size_t temp_folder_count(const char *pattern)
{
	glob_t found = { 0 };
	glob(pattern, 0, NULL, &found);
	size_t count = found.gl_pathc;
	globfree(&found);
	return count;
}
