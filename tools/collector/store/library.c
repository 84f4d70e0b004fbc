#include "tools/collector/store/library.h"

#include <pthread.h>

#include "base/log.h"

#define IDLE_TIME HOUR

struct volume {
	struct library *library;
	int64_t id;
	// The library's lock guards these three.
	unsigned loans;
	int64_t returned;
	size_t bytes;

	pthread_mutex_t lock; // Guards the rest. It is held while chunks are read.
	struct dictionary_copy copy;
	int64_t last_chunk;
	bool damaged, lent; // Whether a loan may refer to its arrays.
};

struct library {
	struct engine *engine;
	size_t memory;
	pthread_mutex_t lock;
	VEC(struct volume *) volumes;
};

struct library *library_create(struct engine *engine, size_t memory)
{
	struct library *library = mem_zeroed(1, sizeof(*library));
	*library = (struct library){ engine, memory };
	pthread_mutex_init(&library->lock, NULL);
	return library;
}

static void drop(struct library *library, size_t at)
{
	struct volume *volume = library->volumes.items[at];
	vec_remove(&library->volumes, at, 1);
	dictionary_copy_deinit(&volume->copy);
	pthread_mutex_destroy(&volume->lock);
	free(volume);
}

void library_destroy(struct library *library)
{
	if (!library)
		return;
	while (library->volumes.count)
		drop(library, 0);
	vec_free(&library->volumes);
	pthread_mutex_destroy(&library->lock);
	free(library);
}

// Drops the one that has been idle longest, while there are too many or it has been idle too long.
static void trim(struct library *library)
{
	for (;;) {
		size_t bytes = 0, oldest = 0;
		int64_t returned = INT64_MAX;
		for (size_t i = 0; i < library->volumes.count; i++) {
			const struct volume *volume = library->volumes.items[i];
			bytes += volume->bytes;
			if (!volume->loans && volume->returned < returned) {
				returned = volume->returned;
				oldest = i;
			}
		}
		if (returned == INT64_MAX ||
		    (bytes <= library->memory && returned > clock_monotonic() - IDLE_TIME))
			return;
		drop(library, oldest);
	}
}

void library_drop_idle(struct library *library)
{
	pthread_mutex_lock(&library->lock);
	trim(library);
	pthread_mutex_unlock(&library->lock);
}

static struct volume *take(struct library *library, int64_t id)
{
	pthread_mutex_lock(&library->lock);
	struct volume *volume = NULL;
	vec_each(one, &library->volumes)
		volume = (*one)->id == id ? *one : volume;
	if (!volume) {
		volume = mem_zeroed(1, sizeof(*volume));
		*volume = (struct volume){ library, id };
		pthread_mutex_init(&volume->lock, NULL);
		dictionary_copy_init(&volume->copy);
		vec_push(&library->volumes, volume);
	}
	volume->loans++;
	pthread_mutex_unlock(&library->lock);
	return volume;
}

static bool add_chunk(void *context, const struct engine_chunk *chunk, struct error *err)
{
	struct volume *volume = context;
	volume->last_chunk = chunk->number;
	if (!dictionary_copy_add_chunk(&volume->copy, chunk->data, chunk->size, err)) {
		volume->damaged = true;
		log_every(MINUTE, LOG_LEVEL_WARNING, "some stored stacks cannot be read: %s",
			  err->text);
	}
	if (!volume->lent)
		dictionary_copy_drop_outgrown(&volume->copy);
	return true;
}

bool library_borrow(struct library *library, int64_t dictionary, uint32_t highest,
		    struct loan *loan, struct error *err)
{
	struct engine *engine = library->engine;
	struct volume *volume = take(library, dictionary);
	pthread_mutex_lock(&volume->lock);
	bool ok = highest < volume->copy.dictionary.stacks.count ||
		  engine->ops->read_chunks(engine, dictionary, volume->last_chunk, add_chunk,
					   volume, err);
	*loan = (struct loan){ volume->copy.dictionary, volume->damaged || volume->copy.has_holes,
			       dictionary_copy_bytes(&volume->copy), volume };
	volume->lent = true;
	pthread_mutex_unlock(&volume->lock);
	return ok;
}

void loan_return(struct loan *loan)
{
	struct volume *volume = loan->volume;
	if (!volume)
		return;
	struct library *library = volume->library;
	pthread_mutex_lock(&library->lock);
	volume->bytes = MAX(volume->bytes, loan->bytes + sizeof(*volume));
	volume->returned = clock_monotonic();
	// With no loans, nothing else can be holding or waiting for the volume's own lock.
	if (!--volume->loans) {
		dictionary_copy_drop_outgrown(&volume->copy);
		volume->lent = false;
	}
	trim(library);
	pthread_mutex_unlock(&library->lock);
	*loan = (struct loan){ 0 };
}
