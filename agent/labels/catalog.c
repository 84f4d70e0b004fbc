#include "agent/labels/catalog.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"

#define LISTING_SOURCES 2 // An engine is asked about one container at a time.
#define LEAST_ID_DIGITS 6 // That tell a pod's containers apart.

struct pair {
	char *key, *value;
};

typedef VEC(struct pair) pair_list;

struct entry {
	char key[CONTAINER_ID_DIGITS + 1];
	char *values[LABEL_COUNT];
	pair_list images, names; // By name, and by id.
	enum consent consent;
	uint64_t listed[LISTING_SOURCES]; // The number of the source's latest list with it, or 0.
	int64_t wanted;
	size_t bytes;
};

struct catalog {
	pthread_mutex_t lock;
	int64_t retention;
	VEC(struct entry *) entries;
	struct map by_key;
	uint64_t lists[LISTING_SOURCES];
	struct catalog_stats stats;
};

struct catalog *catalog_create(int64_t retention)
{
	struct catalog *c = mem_zeroed(1, sizeof(*c));
	*c = (struct catalog){ PTHREAD_MUTEX_INITIALIZER, retention, .lists = { 1, 1 } };
	return c;
}

static uint64_t hash_of(const char *key)
{
	return hash_bytes(key, strlen(key));
}

static void forget_pairs(pair_list *pairs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		free(pairs->items[i].key);
		free(pairs->items[i].value);
	}
	vec_remove(pairs, 0, count);
}

static void tally(struct catalog *c, const struct entry *entry, int sign)
{
	c->stats.bytes += (size_t)sign * entry->bytes;
	c->stats.pods += (size_t)sign * (entry->values[LABEL_POD] != NULL);
	c->stats.denying_pods += (size_t)sign * (entry->consent == CONSENT_DENIED);
}

static void remove_entry(struct catalog *c, size_t at)
{
	struct entry *entry = c->entries.items[at];
	c->entries.items[at] = c->entries.items[--c->entries.count];
	map_remove(&c->by_key, hash_of(entry->key));
	tally(c, entry, -1);
	for (size_t i = 0; i < LABEL_COUNT; i++)
		free(entry->values[i]);
	forget_pairs(&entry->images, entry->images.count);
	forget_pairs(&entry->names, entry->names.count);
	vec_free(&entry->images);
	vec_free(&entry->names);
	free(entry);
}

void catalog_destroy(struct catalog *c)
{
	if (!c)
		return;
	while (c->entries.count)
		remove_entry(c, 0);
	vec_free(&c->entries);
	map_deinit(&c->by_key);
	free(c);
}

// Gives up the entry that was wanted least recently, of those that the API does not list.
static bool evict(struct catalog *c, const struct entry *spared)
{
	struct entry **oldest = NULL;
	vec_each(entry, &c->entries)
		if (*entry != spared && !(*entry)->listed[SOURCE_API] &&
		    (!oldest || (*entry)->wanted < (*oldest)->wanted))
			oldest = entry;
	if (oldest)
		remove_entry(c, (size_t)(oldest - c->entries.items));
	return oldest;
}

// The logs may name thousands of pods that ended long ago, so they push nothing out.
static bool make_room(struct catalog *c, enum source source, const struct entry *existing)
{
	while (c->stats.bytes >= CATALOG_MAX_BYTES ||
	       (!existing && c->entries.count >= CATALOG_MAX_ENTRIES))
		if (source == SOURCE_LOGS || !evict(c, existing))
			return false;
	return true;
}

static void set_text(char **to, const char *text)
{
	free(*to);
	*to = text ? mem_printf("%.*s", CATALOG_MAX_TEXT, text) : NULL;
}

// The pair goes last, so that one container's restarts do not push out another that still runs.
static void set_pair(pair_list *pairs, const char *key, const char *value)
{
	struct pair pair = { 0 };
	for (size_t i = 0; i < pairs->count && !pair.key; i++)
		if (strncmp(pairs->items[i].key, key, CATALOG_MAX_TEXT) == 0) {
			pair = pairs->items[i];
			vec_remove(pairs, i, 1);
		}
	forget_pairs(pairs, pairs->count >= CATALOG_MAX_CONTAINERS);
	set_text(&pair.key, key);
	set_text(&pair.value, value);
	vec_push(pairs, pair);
}

static size_t measure_pairs(const pair_list *pairs)
{
	size_t bytes = vec_bytes(pairs);
	vec_each(pair, pairs)
		bytes += strlen(pair->key) + strlen(pair->value);
	return bytes;
}

static void fill(struct entry *entry, enum source source, const struct report *report)
{
	entry->bytes = sizeof(*entry);
	for (size_t i = 0; i < LABEL_COUNT; i++) {
		if (source != SOURCE_LOGS || (!entry->values[i] && report->values.of[i]))
			set_text(&entry->values[i], report->values.of[i]);
		entry->bytes += entry->values[i] ? strlen(entry->values[i]) : 0;
	}
	vec_each(container, &report->containers) {
		if (container->image)
			set_pair(&entry->images, container->name, container->image);
		if (container->id && strlen(container->id) >= LEAST_ID_DIGITS)
			set_pair(&entry->names, container->id, container->name);
	}
	entry->bytes += measure_pairs(&entry->images) + measure_pairs(&entry->names);
}

void catalog_put(struct catalog *c, enum source source, const struct report *report)
{
	if (strlen(report->key) > CONTAINER_ID_DIGITS)
		return;
	pthread_mutex_lock(&c->lock);
	struct entry *entry = map_get_pointer(&c->by_key, hash_of(report->key));
	bool room = make_room(c, source, entry);
	c->stats.dropped += !room;
	if (!entry && room) {
		entry = mem_zeroed(1, sizeof(*entry));
		text_copy(entry->key, sizeof(entry->key), report->key);
		vec_push(&c->entries, entry);
		map_put_pointer(&c->by_key, hash_of(entry->key), entry);
	}
	if (entry) {
		tally(c, entry, -1);
		if (room)
			fill(entry, source, report);
		if (source == SOURCE_API)
			entry->consent = report->consent;
		if (source < LISTING_SOURCES)
			entry->listed[source] = report->ended ? 0 : c->lists[source];
		if (source != SOURCE_LOGS || !entry->wanted)
			entry->wanted = clock_monotonic();
		tally(c, entry, 1);
	}
	pthread_mutex_unlock(&c->lock);
}

void catalog_begin_list(struct catalog *c, enum source source)
{
	pthread_mutex_lock(&c->lock);
	c->lists[source]++;
	pthread_mutex_unlock(&c->lock);
}

void catalog_end_list(struct catalog *c, enum source source)
{
	pthread_mutex_lock(&c->lock);
	vec_each(item, &c->entries) {
		struct entry *entry = *item;
		if (entry->listed[source] && entry->listed[source] != c->lists[source]) {
			entry->listed[source] = 0;
			entry->wanted = clock_monotonic();
		}
	}
	pthread_mutex_unlock(&c->lock);
}

void catalog_expire(struct catalog *c, int64_t now)
{
	pthread_mutex_lock(&c->lock);
	for (size_t i = c->entries.count; i--;) {
		const struct entry *entry = c->entries.items[i];
		if (!entry->listed[SOURCE_API] && !entry->listed[SOURCE_LOGS] &&
		    now - entry->wanted > c->retention)
			remove_entry(c, i);
	}
	pthread_mutex_unlock(&c->lock);
}

static const char *name_in(const struct entry *entry, const char *id)
{
	vec_each(pair, &entry->names)
		if (text_starts_with(id, pair->key))
			return pair->value;
	return NULL;
}

// Seen from a cgroup namespace in the same pod, a container's path lacks the pod.
static struct entry *find_entry(const struct catalog *c, const struct level *level)
{
	const char *key = *level->pod_uid ? level->pod_uid : level->container_id;
	struct entry *found = map_get_pointer(&c->by_key, hash_of(key));
	if (found || *level->pod_uid)
		return found;
	vec_each(entry, &c->entries)
		if (name_in(*entry, key))
			return *entry;
	return NULL;
}

bool catalog_find(struct catalog *c, const struct level *level, struct arena *arena,
		  struct finding *out)
{
	*out = (struct finding){ 0 };
	const char **values = out->values.of;
	pthread_mutex_lock(&c->lock);
	struct entry *entry = find_entry(c, level);
	if (entry) {
		entry->wanted = clock_monotonic();
		out->consent = entry->consent;
		memcpy(values, entry->values, sizeof(entry->values));
		const char *name = name_in(entry, level->container_id);
		if (name)
			values[LABEL_CONTAINER] = name;
		vec_each(pair, &entry->images)
			if (name && strcmp(pair->key, name) == 0)
				values[LABEL_IMAGE] = pair->value;
	}
	for (size_t i = 0; i < LABEL_COUNT; i++)
		values[i] = values[i] ? arena_copy(arena, values[i], strlen(values[i])) : NULL;
	pthread_mutex_unlock(&c->lock);
	return entry;
}

void catalog_list_denials(struct catalog *c, struct buf *out)
{
	pthread_mutex_lock(&c->lock);
	vec_each(entry, &c->entries)
		if ((*entry)->consent == CONSENT_DENIED)
			buf_printf(out, "%s\n", (*entry)->key);
	pthread_mutex_unlock(&c->lock);
}

struct catalog_stats catalog_stats(struct catalog *c)
{
	pthread_mutex_lock(&c->lock);
	struct catalog_stats stats = c->stats;
	pthread_mutex_unlock(&c->lock);
	return stats;
}
