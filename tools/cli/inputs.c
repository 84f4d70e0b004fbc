#include "tools/cli/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "fold/context.h"
#include "profile/input.h"
#include "tools/cli/progress.h"
#include "tools/cli/recording.h"

struct reader {
	struct recordings recordings;
	input_handler *handler;
	void *context;
	bool failed, stopped;
};

static void fail(struct reader *reader, const char *name, const struct error *err)
{
	log_error("%s: %s", name, err->text);
	reader->failed = true;
}

static void deliver(struct reader *reader, struct input input, bool whole, const struct error *err)
{
	if (!whole) {
		fail(reader, input.name, err);
		input.damage = err->text;
	}
	if (input.profile)
		reader->stopped = !reader->handler(reader->context, &input);
	profile_destroy(input.profile);
}

static bool decode(struct reader *reader, int fd, struct input *input, struct error *err)
{
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	if (!file_read_fd(fd, INPUTS_MAX_BYTES, &bytes, err))
		return false;
	if (folder_recognize(bytes.data, bytes.size))
		return recordings_read_bytes(&reader->recordings, &bytes, &input->profile, err);
	if (context_recognize(bytes.data, bytes.size))
		return true; // It is read with its recording.
	return input_decode(bytes.data, bytes.size, INPUT_MAX_MEMORY, &input->profile,
			    &input->format, err);
}

static void read_fd(struct reader *reader, const char *name, int fd, bool more)
{
	struct error err;
	struct input input = { name, RECORDING_FORMAT };
	bool whole = recordings_want_fd(&reader->recordings, fd)
			     ? recordings_read_fd(&reader->recordings, name, fd, more,
						  &input.profile, &err)
			     : decode(reader, fd, &input, &err);
	deliver(reader, input, whole, &err);
}

static void read_file(struct reader *reader, const char *path, bool more)
{
	struct error err;
	SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd >= 0) {
		read_fd(reader, path, fd, more);
		return;
	}
	error_format(&err, errno, "%m");
	fail(reader, path, &err);
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

// What gProfiler, and an agent that writes files as it does, keep beside the profiles themselves.
static bool is_repeat(const char *name, const char *path, bool has_snapshots)
{
	struct stat status;
	if (strcmp(name, "last_profile.col") == 0)
		return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
	return strcmp(name, "last_flamegraph.html") == 0 ||
	       (text_starts_with(name, "profile_") &&
		(text_ends_with(name, ".html") || (has_snapshots && text_ends_with(name, ".col"))));
}

static void read_folder(struct reader *reader, const char *path)
{
	struct error err;
	SCOPED(mem_release) struct dirent **entries = NULL;
	int count = scandir(path, &entries, NULL, compare_names), files = 0;
	error_format(&err, errno, count < 0 ? "%m" : "the folder holds no files");
	bool has_snapshots = false;
	for (int i = 0; i < count; i++)
		has_snapshots = has_snapshots || text_ends_with(entries[i]->d_name, ".snap");
	for (int i = 0; i < count; i++) {
		SCOPED(mem_release) struct dirent *entry = entries[i];
		SCOPED(mem_release) char *file = mem_printf("%s/%s", path, entry->d_name);
		struct stat status;
		if (reader->stopped || entry->d_name[0] == '.' ||
		    is_repeat(entry->d_name, file, has_snapshots) ||
		    (stat(file, &status) == 0 && !S_ISREG(status.st_mode)))
			continue;
		progress_show("%d%% reading %s", (int)(100.0 * i / count), file);
		read_file(reader, file,
			  i + 2 < count && text_ends_with(entries[i + 1]->d_name, CONTEXT_SUFFIX));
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
		read_fd(reader, "standard input", STDIN_FILENO, false);
	} else if (recordings_want_folder(path)) {
		struct input input = { path, RECORDING_FORMAT };
		bool whole =
			recordings_read_folder(&reader->recordings, path, &input.profile, &err);
		deliver(reader, input, whole, &err);
	} else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
		read_folder(reader, path);
	} else {
		read_file(reader, path, false);
	}
}

bool inputs_read(const struct options *options, const struct fold_options *fold,
		 input_handler *handler, void *context)
{
	struct reader reader = { { fold }, handler, context };
	vec_each(path, &options->operands)
		read_operand(&reader, *path);
	for (char **path = options->command; path && *path; path++)
		read_operand(&reader, *path);
	progress_hide();
	recordings_deinit(&reader.recordings);
	return !reader.failed && !reader.stopped;
}

bool inputs_given(const struct options *options)
{
	if (options->operands.count || (options->command && *options->command))
		return true;
	log_error("name a file, a folder, or - for standard input (see --help)");
	return false;
}
