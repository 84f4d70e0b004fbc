#include "agent/trigger/history.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "agent/export/folder.h"
#include "agent/pipeline/windows.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/snapshot.h"

// The layout's version, the rules, the start and the end. Other versions' files are left alone.
#define PREFIX "v1-"
#define NAME_FORMAT PREFIX "%08" PRIx32 "-%019" PRId64 "-%019" PRId64 ".snap"
#define MAX_TIME (INT64_MAX / 2)

// A piece only ever moves down this list.
enum place { OPEN, FRESH, UNWRITTEN, STORED, HELD, PLACES };

struct entry {
	struct history_piece piece;
	uint64_t number;
	enum place place;
	int64_t size;
	uint8_t *data; // While it is in memory.
};

struct file_name {
	char text[80];
};

struct history {
	struct history_config config;
	char *path, *held_path;

	pthread_mutex_t lock; // Guards the rest, and is never held while a disk is used.
	VEC(struct entry) entries; // By number.
	uint64_t next_number, failures;
	int64_t space[PLACES];
};

static struct file_name name_of(const struct history *h, const struct history_piece *piece)
{
	struct file_name name;
	snprintf(name.text, sizeof(name.text), NAME_FORMAT, h->config.rules, piece->start,
		 piece->end);
	return name;
}

static int64_t space_of(const struct entry *entry)
{
	return (int64_t)folder_space((uint64_t)entry->size);
}

static void push(struct history *h, struct entry entry)
{
	entry.number = h->next_number;
	h->next_number += entry.place != OPEN;
	h->space[entry.place] += space_of(&entry);
	vec_push(&h->entries, entry);
}

static void forget(struct history *h, struct entry *entry)
{
	h->space[entry->place] -= space_of(entry);
	free(entry->data);
	vec_remove(&h->entries, (size_t)(entry - h->entries.items), 1);
}

static void move(struct history *h, struct entry *entry, enum place place)
{
	h->space[entry->place] -= space_of(entry);
	h->space[place] += space_of(entry);
	entry->place = place;
	if (place >= STORED) {
		free(entry->data);
		entry->data = NULL;
	}
}

// The position of the first entry with this number or a later one.
static size_t seek(const struct history *h, uint64_t number)
{
	size_t low = 0, high = h->entries.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (h->entries.items[middle].number < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct listing {
	struct history *history;
	int dir;
	bool keeping;
};

static bool parse_name(const struct history *h, const char *name, struct history_piece *piece)
{
	const char *times = strchr(name + strlen(PREFIX), '-');
	if (!times)
		return false;
	char *rest;
	piece->start = strtoll(times + 1, &rest, 10);
	piece->end = *rest ? strtoll(rest + 1, NULL, 10) : 0;
	return 0 < piece->start && piece->start < piece->end && piece->end < MAX_TIME &&
	       strcmp(name_of(h, piece).text, name) == 0;
}

static void list_file(void *context, const char *name, const struct stat *status)
{
	const struct listing *listing = context;
	struct entry entry = { .place = STORED, .size = status->st_size };
	if (!text_starts_with(name + (*name == '.'), PREFIX))
		return;
	if (listing->keeping && *name != '.' && S_ISREG(status->st_mode) && entry.size &&
	    parse_name(listing->history, name, &entry.piece))
		push(listing->history, entry);
	else
		unlinkat(listing->dir, name, 0);
}

static void list_folder(struct history *h, const char *path, bool keeping)
{
	if (access(path, F_OK) < 0)
		return;
	struct error err;
	SCOPED(fd_release) int dir = file_open_private_dir(path, &err);
	if (dir < 0 || !folder_each(dir, list_file, &(struct listing){ h, dir, keeping }, &err))
		log_warning("read the history: %s", err.text);
}

static int compare_entries(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->piece.start,
		       ((const struct entry *)b)->piece.start);
}

struct history *history_create(const struct history_config *config)
{
	struct history *h = mem_zeroed(1, sizeof(*h));
	h->config = *config;
	h->path = mem_printf("%s/" HISTORY_FOLDER, config->state_dir);
	h->held_path = mem_printf("%s/" HISTORY_HELD_FOLDER, config->state_dir);
	pthread_mutex_init(&h->lock, NULL);
	list_folder(h, h->held_path, false);
	list_folder(h, h->path, true);
	vec_sort(&h->entries, compare_entries);
	for (size_t i = 0; i < h->entries.count; i++)
		h->entries.items[i].number = i;
	history_tidy(h, INT64_MAX);
	return h;
}

void history_destroy(struct history *h)
{
	if (!h)
		return;
	vec_each(entry, &h->entries)
		free(entry->data);
	vec_free(&h->entries);
	list_folder(h, h->held_path, false);
	pthread_mutex_destroy(&h->lock);
	free(h->path);
	free(h->held_path);
	free(h);
}

void history_add(struct history *h, struct history_piece piece, bool closed, struct buf bytes)
{
	pthread_mutex_lock(&h->lock);
	if (h->space[OPEN])
		forget(h, &h->entries.items[h->entries.count - 1]);
	bool disk_is_stuck = closed && h->space[FRESH] > HISTORY_MAX_MEMORY;
	h->failures += disk_is_stuck;
	if (bytes.size && !disk_is_stuck)
		push(h, (struct entry){ piece, .place = closed ? FRESH : OPEN,
					.size = (int64_t)bytes.size,
					.data = mem_copy(bytes.data, bytes.size) });
	pthread_mutex_unlock(&h->lock);
	buf_deinit(&bytes);
}

static int64_t shift_of(const struct entry *entry, int64_t wall_offset)
{
	return entry->piece.wall_offset && wall_offset
		       ? windows_step(entry->piece.wall_offset, wall_offset)
		       : 0;
}

static struct entry *oldest(const struct history *h, enum place place)
{
	if (h->space[place])
		vec_each(entry, &h->entries)
			if (entry->place == place)
				return entry;
	return NULL;
}

struct tidying {
	int64_t wall_offset, expiry, hold;
};

static bool ends_after(const struct entry *entry, const struct tidying *t, int64_t time)
{
	return entry->piece.end + shift_of(entry, t->wall_offset) - t->wall_offset > time;
}

// Chooses one entry, and where it goes; PLACES is nowhere. Room is made before a file is written.
static struct entry *choose(const struct history *h, const struct tidying *t, enum place *to)
{
	const struct history_config *config = &h->config;
	struct entry *entry = oldest(h, HELD), *fresh = oldest(h, FRESH);
	*to = PLACES;
	if (entry && (!ends_after(entry, t, t->hold) || h->space[HELD] > config->held_size))
		return entry;
	entry = oldest(h, UNWRITTEN);
	if (entry && (h->space[UNWRITTEN] > HISTORY_MAX_MEMORY ||
		      !ends_after(entry, t, MIN(t->hold, t->expiry))))
		return entry;
	entry = oldest(h, STORED);
	bool full = h->space[STORED] + (fresh ? space_of(fresh) : 0) > config->size;
	if (!entry || (!full && ends_after(entry, t, t->expiry))) {
		entry = fresh;
		if (entry && !full && ends_after(entry, t, t->expiry))
			*to = STORED;
	}
	if (entry && *to == PLACES && ends_after(entry, t, t->hold))
		*to = HELD;
	return entry;
}

static char *path_of(const struct history *h, const struct entry *entry, enum place place)
{
	return mem_printf("%s/%s", place == HELD ? h->held_path : h->path,
			  name_of(h, &entry->piece).text);
}

// The folder is opened each time, since an operator who needs the space may have deleted it.
static bool move_file(const struct history *h, const struct entry *entry, enum place to,
		      struct error *err)
{
	SCOPED(mem_release) char *from = path_of(h, entry, entry->place);
	struct file_name name = name_of(h, &entry->piece);
	SCOPED(fd_release)
	int dir =
		to == PLACES ? -1 : file_open_private_dir(to == HELD ? h->held_path : h->path, err);
	if (entry->data)
		return to == PLACES ||
		       (dir >= 0 && file_publish(dir, name.text, entry->data, (size_t)entry->size,
						 0600, false, err));
	if (dir >= 0 && renameat(AT_FDCWD, from, dir, name.text) == 0)
		return true;
	if (dir >= 0)
		error_format(err, errno, "move %s: %m", from);
	unlink(from);
	return to == PLACES;
}

void history_tidy(struct history *h, int64_t hold)
{
	struct tidying tidying = { windows_wall_offset(), clock_monotonic() - h->config.age, hold };
	enum place to;
	pthread_mutex_lock(&h->lock);
	for (const struct entry *chosen; (chosen = choose(h, &tidying, &to));) {
		struct entry copy = *chosen; // Only this function frees a closed window's data.
		struct error err;
		pthread_mutex_unlock(&h->lock);
		bool moved = move_file(h, &copy, to, &err);
		if (!moved)
			log_every(HOUR, LOG_LEVEL_WARNING,
				  "write the history: %s; only its latest part is kept, in memory",
				  err.text);
		pthread_mutex_lock(&h->lock);
		struct entry *entry = &h->entries.items[seek(h, copy.number)];
		h->failures += !moved;
		if (to == PLACES || (!moved && !entry->data))
			forget(h, entry);
		else
			move(h, entry, moved ? to : UNWRITTEN);
	}
	pthread_mutex_unlock(&h->lock);
}

static bool meets(const struct entry *entry, const struct history_cursor *cursor)
{
	int64_t shift = shift_of(entry, cursor->wall_offset);
	return entry->piece.start + shift < cursor->until &&
	       entry->piece.end + shift > cursor->since;
}

bool history_read(struct history *h, struct history_cursor *cursor, struct buf *bytes,
		  int64_t *shift)
{
	bytes->size = 0;
	pthread_mutex_lock(&h->lock);
	size_t at = seek(h, cursor->next);
	while (at < h->entries.count && !meets(&h->entries.items[at], cursor))
		at++;
	struct entry entry = at < h->entries.count ? h->entries.items[at] : (struct entry){ 0 };
	if (entry.data)
		buf_append(bytes, entry.data, (size_t)entry.size);
	pthread_mutex_unlock(&h->lock);
	if (!entry.size)
		return false;
	cursor->next = entry.number + 1;
	*shift = shift_of(&entry, cursor->wall_offset);
	// It may be moved aside at any moment.
	for (enum place place = entry.place; place >= STORED && place <= HELD; place++) {
		SCOPED(mem_release) char *path = path_of(h, &entry, place);
		if (file_read(AT_FDCWD, path, SNAPSHOT_MAX_BYTES, bytes, &(struct error){ 0 }))
			break;
		bytes->size = 0;
	}
	return true;
}

int64_t history_measure(struct history *h, const struct history_cursor *cursor)
{
	int64_t bytes = 0;
	pthread_mutex_lock(&h->lock);
	vec_each(entry, &h->entries)
		bytes += meets(entry, cursor) ? space_of(entry) : 0;
	pthread_mutex_unlock(&h->lock);
	return bytes;
}

struct history_stats history_stats(struct history *h)
{
	pthread_mutex_lock(&h->lock);
	struct history_stats stats = { h->entries.count ? h->entries.items[0].piece.start : 0,
				       h->space[STORED], h->space[HELD],
				       h->space[OPEN] + h->space[FRESH] + h->space[UNWRITTEN],
				       h->failures };
	pthread_mutex_unlock(&h->lock);
	return stats;
}
