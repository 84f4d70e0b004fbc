#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"

#define IDS_VARIABLE "DEBUGINFOD_WANTED_IDS"
#define CACHE_VARIABLE "DEBUGINFOD_CACHE_PATH"
#define ASK_AGAIN_AFTER HOUR
#define MAX_REMEMBERED 16384

struct debuginfod {
	char *cache;
	struct buf waiting; // Build ids in hexadecimal, each followed by a space.
	size_t waiting_count;
	struct map asked; // When, by the hash of the id.
	pid_t child;
};

typedef int find_function(void *client, const unsigned char *id, int size, char **path);

// Blocks. Returns a path to free, or NULL.
static char *fetch(const char *hex, bool executable)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE);
	if (!library) {
		log_once(LOG_LEVEL_WARNING,
			 "DEBUGINFOD_URLS is set, but %s. Install libdebuginfod1", dlerror());
		return NULL;
	}
	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	void (*end)(void *client) = dlsym(library, "debuginfod_end");
	find_function *find = dlsym(library, executable ? "debuginfod_find_executable"
							: "debuginfod_find_debuginfo");
	void *client = begin && end && find ? begin() : NULL;
	char *path = NULL;
	if (client) {
		SCOPED(fd_release) int fd = find(client, (const unsigned char *)hex, 0, &path);
		path = fd >= 0 ? path : NULL;
		end(client);
	}
	dlclose(library);
	return path;
}

struct cached {
	const char *path;
	int64_t used, size;
};

static int newest_first(const void *a, const void *b)
{
	return COMPARE(((const struct cached *)b)->used, ((const struct cached *)a)->used);
}

// The library clears its cache by age alone. The cache is the working folder.
static void trim_cache(void)
{
	glob_t names = { 0 };
	VEC(struct cached) files = { 0 };
	glob("*/debuginfo*", 0, NULL, &names);
	for (size_t i = 0; i < names.gl_pathc; i++) {
		struct stat status;
		if (lstat(names.gl_pathv[i], &status) == 0)
			vec_push(&files, (struct cached){ names.gl_pathv[i],
							  MAX(status.st_atime, status.st_ctime),
							  status.st_size });
	}
	vec_sort(&files, newest_first);
	size_t total = 0;
	vec_each(file, &files)
		if ((total += (size_t)file->size) > DEBUGINFOD_MAX_CACHE_BYTES)
			unlink(file->path);
	vec_free(&files);
	globfree(&names);
}

int debuginfod_child_main(void)
{
	const char *wanted = getenv(IDS_VARIABLE), *cache = getenv(CACHE_VARIABLE);
	if (!wanted || !cache)
		return EXIT_FAILURE;
	SCOPED(mem_release) char *ids = mem_string(wanted);
	char *rest = ids;
	for (const char *id; (id = strsep(&rest, " ")) && *id;) {
		alarm(2 * DEBUGINFOD_MAX_SECONDS); // For what the library's own limit leaves out.
		SCOPED(mem_release) char *path = fetch(id, false);
		if (path && chdir(cache) == 0)
			trim_cache();
	}
	_exit(EXIT_SUCCESS); // Past a leak checker: the library never closes some of its streams.
}

struct debuginfod *debuginfod_create(const char *cache)
{
	const char *urls = getenv("DEBUGINFOD_URLS");
	if (!urls || !urls[strspn(urls, " ")])
		return NULL;
	struct debuginfod *fetcher = mem_zeroed(1, sizeof(*fetcher));
	if (cache) {
		SCOPED(mem_release) char *here = *cache == '/' ? NULL : getcwd(NULL, 0);
		fetcher->cache = here ? mem_printf("%s/%s", here, cache) : mem_string(cache);
	}
	return fetcher;
}

void debuginfod_destroy(struct debuginfod *fetcher)
{
	if (!fetcher)
		return;
	if (fetcher->child > 0) {
		kill(fetcher->child, SIGKILL);
		child_wait(fetcher->child, SECOND, &(int){ 0 });
	}
	free(fetcher->cache);
	buf_deinit(&fetcher->waiting);
	map_deinit(&fetcher->asked);
	free(fetcher);
}

static void ask(struct debuginfod *fetcher, const char *hex)
{
	uint64_t key = hash_bytes(hex, strlen(hex)), now = (uint64_t)clock_monotonic();
	uint64_t asked = map_get(&fetcher->asked, key);
	if ((asked && now - asked < ASK_AGAIN_AFTER) ||
	    fetcher->waiting_count == DEBUGINFOD_MAX_WAITING)
		return;
	if (fetcher->asked.count == MAX_REMEMBERED)
		map_deinit(&fetcher->asked);
	map_put(&fetcher->asked, key, now);
	buf_printf(&fetcher->waiting, "%s ", hex);
	fetcher->waiting_count++;
}

char *debuginfod_find(struct debuginfod *fetcher, const struct build_id *id, bool executable)
{
	if (!fetcher || id->size < 2)
		return NULL;
	SCOPED(buf_deinit) struct buf hex = { 0 };
	text_append_hex(&hex, id->bytes, id->size);
	if (!fetcher->cache)
		return fetch(buf_text(&hex), executable);
	if (executable)
		return NULL;
	char *path = mem_printf("%s/%s/debuginfo", fetcher->cache, buf_text(&hex));
	struct stat status;
	if (stat(path, &status) == 0 && status.st_size) // An empty file stands for "not found".
		return path;
	free(path);
	ask(fetcher, buf_text(&hex));
	return NULL;
}

static void start_child(struct debuginfod *fetcher)
{
	SCOPED(mem_release) char *ids = mem_printf(IDS_VARIABLE "=%s", buf_text(&fetcher->waiting));
	SCOPED(mem_release) char *cache = mem_printf(CACHE_VARIABLE "=%s", fetcher->cache);
	SCOPED(mem_release)
	char *size = mem_printf("DEBUGINFOD_MAXSIZE=%zu", DEBUGINFOD_MAX_CACHE_BYTES / 2);
	SCOPED(mem_release)
	char *time = mem_printf("DEBUGINFOD_MAXTIME=%d", DEBUGINFOD_MAX_SECONDS);
	// The first setting of a variable counts, so the user's limits win and our cache does.
	VEC(const char *) variables = { 0 };
	vec_push(&variables, ids);
	vec_push(&variables, cache);
	for (char **variable = environ; *variable; variable++)
		vec_push(&variables, *variable);
	vec_push(&variables, size);
	vec_push(&variables, time);
	vec_push(&variables, NULL);
	const char *argv[] = { "perfsnap-debuginfod", CHILD_ROLE_FLAG DEBUGINFOD_CHILD_ROLE, NULL };
	struct child_spec spec = {
		CHILD_SELF, argv, variables.items, { -1, -1, STDERR_FILENO }, 3
	};
	struct error err;
	fetcher->child = child_start(&spec, &err);
	if (fetcher->child < 0)
		log_every(HOUR, LOG_LEVEL_WARNING, "fetch debug files: %s", err.text);
	vec_free(&variables);
	buf_deinit(&fetcher->waiting);
	fetcher->waiting_count = 0;
}

bool debuginfod_poll(struct debuginfod *fetcher)
{
	if (!fetcher)
		return false;
	bool was_running = fetcher->child > 0;
	if (was_running && waitpid(fetcher->child, NULL, WNOHANG) != 0)
		fetcher->child = 0;
	if (fetcher->child <= 0 && fetcher->waiting_count)
		start_child(fetcher);
	return was_running;
}
