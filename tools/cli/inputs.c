#include "tools/cli/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "profile/input.h"
#include "tools/cli/progress.h"

struct reader {
	const struct fold_options *fold;
	input_handler *handler;
	void *context;
	bool failed, stopped;
};

static void fail(struct reader *reader, const char *name, const struct error *err)
{
	log_error("%s: %s", name, err->text);
	reader->failed = true;
}

static void deliver(struct reader *reader, struct input input)
{
	reader->stopped = !reader->handler(reader->context, &input);
	profile_destroy(input.profile);
}

static bool read_fd(struct reader *reader, const char *name, int fd, struct error *err)
{
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	if (!file_read_fd(fd, INPUTS_MAX_BYTES, &bytes, err))
		return false;
	struct input input = { name };
	bool whole = input_decode(bytes.data, bytes.size, INPUT_MAX_MEMORY, &input.profile,
				  &input.format, err);
	buf_deinit(&bytes);
	if (!input.profile)
		return false;
	if (!whole) {
		fail(reader, name, err);
		input.damage = err->text;
	}
	deliver(reader, input);
	return true;
}

static void read_file(struct reader *reader, const char *path)
{
	struct error err;
	SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		error_format(&err, errno, "%m");
	if (fd < 0 || !read_fd(reader, path, fd, &err))
		fail(reader, path, &err);
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static void read_folder(struct reader *reader, const char *path)
{
	struct error err;
	SCOPED(mem_release) struct dirent **entries = NULL;
	int count = scandir(path, &entries, NULL, compare_names), files = 0;
	error_format(&err, errno, count < 0 ? "%m" : "the folder holds no files");
	for (int i = 0; i < count; i++) {
		SCOPED(mem_release) struct dirent *entry = entries[i];
		SCOPED(mem_release) char *file = mem_printf("%s/%s", path, entry->d_name);
		struct stat status;
		if (reader->stopped || entry->d_name[0] == '.' ||
		    (stat(file, &status) == 0 && !S_ISREG(status.st_mode)))
			continue;
		progress_show("%d%% reading %s", (int)(100.0 * i / count), file);
		read_file(reader, file);
		files++;
	}
	if (!files)
		fail(reader, path, &err);
}

static void read_operand(struct reader *reader, const char *path)
{
	struct error err;
	struct stat status;
	if (reader->stopped)
		return;
	progress_show("reading %s", strcmp(path, "-") == 0 ? "standard input" : path);
	if (strcmp(path, "-") == 0) {
		if (!read_fd(reader, "standard input", STDIN_FILENO, &err))
			fail(reader, "standard input", &err);
	} else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
		read_folder(reader, path);
	} else {
		read_file(reader, path);
	}
}

bool inputs_read(const struct options *options, const struct fold_options *fold,
		 input_handler *handler, void *context)
{
	struct reader reader = { fold, handler, context };
	vec_each(path, &options->operands)
		read_operand(&reader, *path);
	for (char **path = options->command; path && *path; path++)
		read_operand(&reader, *path);
	progress_hide();
	return !reader.failed && !reader.stopped;
}

bool inputs_given(const struct options *options)
{
	if (options->operands.count || (options->command && *options->command))
		return true;
	log_error("name a file, a folder, or - for standard input (see --help)");
	return false;
}
