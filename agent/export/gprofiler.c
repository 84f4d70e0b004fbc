#include "agent/export/gprofiler.h"

#include <errno.h>
#include <fnmatch.h>
#include <jansson.h>
#include <stdio.h>

#include "agent/export/folder.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/measure.h"
#include "profile/writers.h"

#define OWN_START "# {\"profiler\":\"perfsnap\"" // Tells our files from gProfiler's.
#define TO_THE_SECOND (sizeof("2026-01-02T03:04:05") - 1)
#define TO_THE_MILLISECOND (TO_THE_SECOND + 4)
#define GROUP "container="
#define NO_CONTAINER "[none]"

struct name {
	char text[48];
};

struct gprofiler_files {
	size_t cap;
	VEC(struct name) stems; // Oldest first.
};

struct listing {
	int dir;
	struct gprofiler_files *files;
};

static struct name name_with(const struct name *stem, const char *ending)
{
	struct name name;
	snprintf(name.text, sizeof(name.text), "%.40s%s", stem->text, ending);
	return name;
}

static void list_entry(void *context, const char *name, const struct stat *status)
{
	struct listing *listing = context;
	struct name stem = { 0 };
	if (!S_ISREG(status->st_mode) || status->st_uid != geteuid() || strlen(name) > 40 ||
	    fnmatch("profile_[0-9]*.col", name, 0) != 0)
		return;
	SCOPED(fd_release)
	int fd = openat(listing->dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char start[sizeof(OWN_START)] = { 0 };
	if (fd < 0 || read(fd, start, sizeof(start) - 1) < 0 || strcmp(start, OWN_START) != 0)
		return;
	memcpy(stem.text, name, strlen(name) - strlen(".col"));
	vec_push(&listing->files->stems, stem);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct name *)a)->text, ((const struct name *)b)->text);
}

struct gprofiler_files *gprofiler_files_create(int dir, size_t cap)
{
	struct gprofiler_files *files = mem_zeroed(1, sizeof(*files));
	files->cap = cap;
	folder_each(dir, list_entry, &(struct listing){ dir, files }, &(struct error){ 0 });
	vec_sort(&files->stems, compare_names);
	return files;
}

void gprofiler_files_destroy(struct gprofiler_files *files)
{
	if (files)
		vec_free(&files->stems);
	free(files);
}

// With no zone, as Python's datetime.fromisoformat() has always taken it.
static json_t *json_time(int64_t time)
{
	return json_stringn(units_time(time).text, TO_THE_MILLISECOND);
}

// Without the rate, a reader cannot tell how much CPU time the counts are.
static json_t *json_arguments(const struct profile *profile)
{
	struct measure measure;
	bool known = measure_init(&measure, profile, &(struct output_options){ 0 },
				  &(struct error){ 0 });
	double period = known ? measure_cpu_per_value(&measure) : 0;
	return period > 1 ? json_pack("{sI}", "frequency", (json_int_t)(SECOND / period + 0.5))
			  : json_object();
}

static void append_header(const struct profile *profile, struct buf *out)
{
	json_auto_t *seen = json_object();
	json_t *containers = json_array();
	vec_each(process, &profile->processes) {
		const char *name = profile_label_value(profile, process->labels, "container");
		if (name && !json_object_get(seen, name)) {
			json_object_set_new(seen, name, json_true());
			json_array_append_new(containers, json_string(name));
		}
	}
	json_auto_t *header = json_pack(
		"{ss so so so sb s{ss? ss so} s{} s[n] sb ss}", "profiler", "perfsnap",
		"start_time", json_time(profile->start), "end_time", json_time(profile->end),
		"containers", containers, "container_names_enabled", true, "metadata", "hostname",
		profile_label_value(profile, profile->labels, "host"), "profiling_mode", "cpu",
		"run_arguments", json_arguments(profile), "metrics", "application_metadata",
		"application_metadata_enabled", true, "profiling_mode", "cpu");
	SCOPED(mem_release) char *text = json_dumps(header, JSON_COMPACT);
	buf_printf(out, "# %s\n", text ? text : "{}");
}

// Each line is "0;CONTAINER;process;frames COUNT". The 0 is a place in application_metadata.
static bool append_stacks(const struct profile *profile, struct buf *out, struct error *err)
{
	const struct output_options options = { .group_by = "container" };
	struct measure measure;
	SCOPED(buf_deinit) struct buf folded = { 0 };
	if (!measure_init(&measure, profile, &options, err))
		return false;
	// Where only waits have samples, they are the default event, but they are no CPU time.
	if (measure.waits == WAIT_NO_EVENT && !folded_write(profile, &options, &folded, err))
		return false;
	for (char *rest = buf_text(&folded), *line; (line = strsep(&rest, "\n")) && *line;) {
		line += text_starts_with(line, GROUP) ? strlen(GROUP) : 0;
		line += text_starts_with(line, NO_CONTAINER ";") ? strlen(NO_CONTAINER) : 0;
		buf_printf(out, "0;%s\n", line);
	}
	return true;
}

// To the second, unless that name is taken.
static struct name choose_stem(int dir, int64_t end)
{
	struct name stem;
	struct stat status;
	snprintf(stem.text, sizeof(stem.text), "profile_%.*s", (int)TO_THE_SECOND,
		 units_time(end).text);
	if (fstatat(dir, name_with(&stem, ".col").text, &status, AT_SYMLINK_NOFOLLOW) == 0)
		snprintf(stem.text, sizeof(stem.text), "profile_%.*s", (int)TO_THE_MILLISECOND,
			 units_time(end).text);
	return stem;
}

static bool point_link(int dir, const char *link, const struct name *target, struct error *err)
{
	SCOPED(mem_release) char *draft = mem_printf(".%s.tmp", link);
	unlinkat(dir, draft, 0);
	if (symlinkat(target->text, dir, draft) < 0 || renameat(dir, draft, dir, link) < 0)
		return error_set(err, errno, "make the link %s: %m", link);
	return true;
}

static void delete_oldest(struct gprofiler_files *files, int dir)
{
	size_t excess = files->stems.count - MIN(files->stems.count, files->cap);
	for (size_t i = 0; i < excess; i++) {
		// The page goes first, since only the other shows that the pair is ours.
		unlinkat(dir, name_with(&files->stems.items[i], ".html").text, 0);
		unlinkat(dir, name_with(&files->stems.items[i], ".col").text, 0);
	}
	vec_remove(&files->stems, 0, excess);
}

bool gprofiler_files_add(struct gprofiler_files *files, int dir, const struct profile *profile,
			 struct error *err)
{
	struct name stem = choose_stem(dir, profile->end);
	struct name folded = name_with(&stem, ".col"), page = name_with(&stem, ".html");
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	append_header(profile, &bytes);
	if (!append_stacks(profile, &bytes, err) ||
	    !file_publish(dir, folded.text, bytes.data, bytes.size, 0600, true, err))
		return false;
	vec_push(&files->stems, stem);
	bytes.size = 0;
	bool ok = point_link(dir, "last_profile.col", &folded, err) &&
		  html_write(profile, &(struct output_options){ 0 }, &bytes, err) &&
		  file_publish(dir, page.text, bytes.data, bytes.size, 0600, false, err) &&
		  point_link(dir, "last_flamegraph.html", &page, err);
	delete_oldest(files, dir);
	return ok;
}
