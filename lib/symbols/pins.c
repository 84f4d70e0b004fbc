#include "symbols/pins.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/vec.h"
#include "symbols/opener.h"

// The files of old processes must leave room for those of new ones.
#define MAX_FOR_OLD (PINS_MAX * 3 / 4)

struct pin {
	struct located file; // Its fd is -1 while it is being looked for.
	uint64_t trappings;
	int64_t asked;
};

struct pins {
	pthread_mutex_t lock;
	struct map by_file;
	struct opener *opener;
	int64_t keep;
	uint64_t escaped;
};

struct search {
	struct opener_job job;
	struct pins *pins;
	struct file_claim claim;
	struct witness witness;
	struct located file;
	uint64_t trappings;
	char path[];
};

struct pins *pins_create(int64_t keep, struct error *err)
{
	struct opener *opener = opener_create(err);
	if (!opener)
		return NULL;
	struct pins *pins = mem_zeroed(1, sizeof(*pins));
	*pins = (struct pins){ PTHREAD_MUTEX_INITIALIZER, .opener = opener, .keep = keep };
	return pins;
}

static struct pins *volatile abandoned; // Left to a blocked thread, and so not a leak.

void pins_destroy(struct pins *pins)
{
	if (!pins)
		return;
	if (!opener_destroy(pins->opener)) {
		abandoned = pins;
		return;
	}
	map_each(slot, &pins->by_file) {
		struct pin *pin = (struct pin *)(uintptr_t)slot->value;
		fd_release(&pin->file.fd);
		free(pin);
	}
	map_deinit(&pins->by_file);
	free(pins);
}

// What, besides writing, moves a file's ctime: its name, links, mode and owner.
static uint64_t trappings_of(int fd)
{
	char link[32], name[PATH_MAX];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	ssize_t size = readlink(link, name, sizeof(name));
	struct statx status = { 0 };
	statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status);
	const uint64_t parts[] = { hash_bytes(name, (size_t)MAX(size, 0)), status.stx_nlink,
				   status.stx_mode, status.stx_uid, status.stx_gid };
	return hash_bytes(parts, sizeof(parts));
}

static void run_search(struct opener_job *job)
{
	struct search *search = (struct search *)job;
	if (locate_mapped(&search->claim, &search->witness, false, &search->file))
		search->trappings = trappings_of(search->file.fd);
}

static void end_search(struct opener_job *job)
{
	SCOPED(mem_release) struct search *search = (struct search *)job;
	struct pins *pins = search->pins;
	uint64_t key = claim_key(&search->claim);
	pthread_mutex_lock(&pins->lock);
	struct pin *pin = map_get_pointer(&pins->by_file, key);
	pin->file = search->file;
	pin->trappings = search->trappings;
	if (pin->file.fd < 0) {
		map_remove(&pins->by_file, key);
		free(pin);
		pins->escaped++;
	}
	pthread_mutex_unlock(&pins->lock);
}

// Whether a search must begin.
static bool ask(struct pins *pins, uint64_t key)
{
	struct pin *pin = map_get_pointer(&pins->by_file, key);
	if (pin) {
		pin->asked = clock_monotonic();
		return false;
	}
	if (pins->by_file.count >= PINS_MAX) {
		pins->escaped++;
		return false;
	}
	pin = mem_zeroed(1, sizeof(*pin));
	*pin = (struct pin){ .file.fd = -1, .asked = clock_monotonic() };
	map_put_pointer(&pins->by_file, key, pin);
	return true;
}

bool pins_request(struct pins *pins, const struct file_claim *claim, const struct witness *witness)
{
	if (!claim->inode)
		return false;
	pthread_mutex_lock(&pins->lock);
	bool wanted = ask(pins, claim_key(claim));
	pthread_mutex_unlock(&pins->lock);
	if (!wanted)
		return false;
	size_t size = strlen(claim->path) + 1;
	struct search *search = mem_zeroed(1, sizeof(*search) + size);
	*search = (struct search){
		{ run_search, end_search, claim->device }, pins, *claim, *witness, { .fd = -1 }
	};
	search->claim.path = memcpy(search->path, claim->path, size);
	opener_submit(pins->opener, &search->job);
	return true;
}

bool pins_renew(struct pins *pins, const struct file_claim *claim)
{
	pthread_mutex_lock(&pins->lock);
	struct pin *pin = map_get_pointer(&pins->by_file, claim_key(claim));
	bool crowded = pins->by_file.count > MAX_FOR_OLD;
	if (pin && !crowded)
		pin->asked = clock_monotonic();
	pthread_mutex_unlock(&pins->lock);
	return pin || crowded;
}

void pins_expire(struct pins *pins)
{
	VEC(struct map_slot) old = { 0 };
	int64_t limit = clock_monotonic() - pins->keep;
	pthread_mutex_lock(&pins->lock);
	map_each(slot, &pins->by_file) {
		const struct pin *pin = (const struct pin *)(uintptr_t)slot->value;
		if (pin->file.fd >= 0 && pin->asked < limit)
			vec_push(&old, *slot);
	}
	vec_each(slot, &old)
		map_remove(&pins->by_file, slot->key);
	pthread_mutex_unlock(&pins->lock);
	vec_each(slot, &old) {
		struct pin *pin = (struct pin *)(uintptr_t)slot->value;
		close(pin->file.fd);
		free(pin);
	}
	vec_free(&old);
}

bool pins_find(struct pins *pins, const struct file_claim *claim, int64_t time, struct located *out)
{
	struct located pinned = { .fd = -1 };
	uint64_t trappings = 0;
	pthread_mutex_lock(&pins->lock);
	const struct pin *pin = map_get_pointer(&pins->by_file, claim_key(claim));
	if (pin && pin->file.fd >= 0) {
		pinned = pin->file;
		trappings = pin->trappings;
		pinned.fd = fcntl(pinned.fd, F_DUPFD_CLOEXEC, 0);
	}
	pthread_mutex_unlock(&pins->lock);
	SCOPED(fd_release) int fd = pinned.fd;
	struct file_state now;
	if (fd < 0 || !locate_state(fd, &now))
		return false;
	// A ctime that has moved for no visible reason means a write, with the mtime set back.
	if (now.size != pinned.state.size || now.mtime != pinned.state.mtime ||
	    (now.ctime != pinned.state.ctime && trappings_of(fd) == trappings))
		pinned.since = now.ctime > clock_wall() ? 0 : now.ctime;
	else
		pinned.since -= MILLISECOND; // The watcher's record has a time of its own.
	if (pinned.since > time)
		return false;
	*out = (struct located){ fd_take(&fd), now, pinned.since, pinned.certain };
	return true;
}

struct opener *pins_opener(struct pins *pins)
{
	return pins->opener;
}

struct pin_stats pins_stats(struct pins *pins)
{
	pthread_mutex_lock(&pins->lock);
	struct pin_stats stats = { pins->by_file.count, pins->escaped };
	pthread_mutex_unlock(&pins->lock);
	return stats;
}
