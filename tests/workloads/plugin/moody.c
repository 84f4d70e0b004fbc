// A plug-in that misbehaves on request. It declares version 1 of the interface for itself and does
// not include the header, so it stands for a binary built long ago: never change these structs.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct metric {
	const char *name, *unit, *help;
	uint32_t flags;
};

struct device {
	const char *pci, *vendor, *model;
};

struct host {
	uint32_t version, flags;
	int64_t frequent_period, period;
	const char *(*option)(struct host *, const char *);
	uint32_t (*add_device)(struct host *, const struct device *);
	void (*emit)(struct host *, uint32_t, const struct metric *, const char *const *, double);
	void (*emit_process)(struct host *, uint32_t, uint32_t, const struct metric *,
			     const char *const *, double);
	void (*explain)(struct host *, const char *);
	void (*warn)(struct host *, const char *);
};

struct probe {
	const char *name;
	uint32_t flags;
};

struct source {
	uint32_t version, probe_count;
	const struct probe *probes;
	const char *const *options;
	int32_t (*open)(struct host *, void **);
	int32_t (*read)(void *, uint32_t, uint32_t);
	void (*close)(void *);
	int32_t (*open_fallback)(struct host *, void **);
	int32_t (*read_fallback)(void *, uint32_t, uint32_t);
};

// Whether the test has put a file of this name in the folder. It counts once.
static int told_to(struct host *host, const char *what)
{
	const char *folder = host->option(host, "folder");
	char path[4096];
	snprintf(path, sizeof(path), "%s/%s", folder ? folder : "/nonexistent", what);
	return unlink(path) == 0;
}

static int32_t moody_open(struct host *host, void **state)
{
	if (told_to(host, "refuse")) {
		host->explain(host, "not today");
		return 2;
	}
	host->add_device(host, &(struct device){ host->option(host, "pci"), "amd", NULL });
	*state = host;
	return 0;
}

static int32_t moody_read(void *state, uint32_t device, uint32_t probe)
{
	struct host *host = state;
	if (probe == 0) {
		host->emit(host, device, &(struct metric){ "gpu_utilization", "percent" }, NULL,
			   77);
		host->emit_process(host, device, getppid(),
				   &(struct metric){ "gpu_process_memory", "bytes" }, NULL, 4096);
		return 0;
	}
	if (told_to(host, "abort")) {
		if (fork() == 0) // A helper, which the agent must end.
			_exit(sleep(300));
		fputs("farewell\n", stderr);
		abort();
	}
	if (told_to(host, "hang"))
		pause();
	for (int i = told_to(host, "flood") ? 100000 : 0; i > 0; i--) {
		char number[16];
		snprintf(number, sizeof(number), "%d", i);
		host->emit(host, device, &(struct metric){ "flood", "count" },
			   (const char *[]){ "n", number, NULL }, 1);
	}
	if (told_to(host, "misname"))
		host->emit(host, device, &(struct metric){ "GRBM_COUNT", "count" }, NULL, 1);
	host->warn(host, "the fan is dusty");
	const char *labels[] = { "of", host->option(host, "pci"), NULL };
	host->emit(host, device, &(struct metric){ "moody_restarted", "count", "", 1 }, labels,
		   host->flags & 1);
	return 0;
}

static void moody_close(void *state)
{
	told_to(state, "unclosed");
}

const struct source *perfsnap_plugin(void);

const struct source *perfsnap_plugin(void)
{
	static const struct probe probes[] = { { "the utilization", 1 }, { "the mood", 2 } };
	static const char *const options[] = { "folder", "pci", NULL };
	static const struct source source = { 1,	  2,	      probes,	  options,
					      moody_open, moody_read, moody_close };
	return &source;
}
