#include "tools/collector/store/intake.h"

#include <errno.h>
#include <pthread.h>

#include "base/units.h"
#include "tools/collector/store/bare.h"
#include "tools/collector/store/row.h"
#include "tools/collector/store/scribe.h"

#define MAX_WAITING_BYTES (64 * MIB) // Past either of these, a caller waits its turn.
#define MAX_WAITING 2048
#define BATCH_BYTES (16 * MIB)
#define BATCH_ROWS 512
#define ID_RANDOM_BITS 24 // Below them, an id is the time at which its dictionary was begun.
#define LEASE HOUR // Other collectors keep a dictionary for this long after its last chunk.

// A dictionary that is being written.
struct edition {
	struct scribe *scribe;
	int64_t id, last_use, last_chunk, stored_bytes;
	int64_t unstored_bytes; // Of the last chunk, if the next must repeat it.
	unsigned users; // Parcels, and the intake while it is the current one.
};

struct parcel {
	struct engine_snapshot row;
	struct edition *edition; // NULL for a whole file.
	char *name, *reason;
	struct buf data;
	bool ready, failed;
	store_outcome *done;
	void *context;
};

struct intake {
	const struct store_config *config;
	struct engine *engine;
	struct roller *roller;
	pthread_t thread;

	pthread_mutex_t lock; // Guards the rest, and the editions.
	pthread_cond_t changed;
	struct edition *edition; // NULL until one is needed.
	int64_t last_id;
	VEC(struct parcel *) parcels; // In order of their editions, till they have been written.
	size_t waiting_bytes;
	bool stopping;
};

static void release(struct edition **edition)
{
	if (*edition && !--(*edition)->users) {
		scribe_destroy((*edition)->scribe);
		free(*edition);
	}
	*edition = NULL;
}

// Where it is a lease, the dictionary of a collector that was killed can soon be removed.
static int64_t last_use(const struct intake *intake, int64_t id, int64_t now)
{
	int64_t latest = id + MIN(intake->config->retention / 2, 365 * DAY);
	return intake->engine->shared ? MIN(latest, now + LEASE) : latest;
}

static void adopt(struct intake *intake, struct edition edition)
{
	edition.last_use = last_use(intake, edition.id, edition.id);
	edition.users = 1;
	intake->edition = mem_copy(&edition, sizeof(edition));
}

// Retention can remove a dictionary only whole, so none is used for long or grows large.
static void retire_if_due(struct intake *intake, int64_t now)
{
	const struct edition *edition = intake->edition;
	if (edition &&
	    (now > edition->last_use || edition->unstored_bytes > (int64_t)BATCH_BYTES ||
	     edition->stored_bytes + edition->unstored_bytes > intake->config->max_bytes / 16 ||
	     scribe_bytes(edition->scribe) > (size_t)intake->config->dictionary_memory))
		release(&intake->edition);
}

static struct edition *current_edition(struct intake *intake, int64_t now)
{
	if (!intake->edition) {
		uint32_t noise;
		random_bytes(&noise, sizeof(noise));
		int64_t id =
			now >> ID_RANDOM_BITS << ID_RANDOM_BITS | noise % (1 << ID_RANDOM_BITS);
		intake->last_id = MAX(id, intake->last_id + 1);
		adopt(intake, (struct edition){ scribe_create(), intake->last_id });
	}
	intake->edition->users++;
	return intake->edition;
}

static bool count_chunk(void *context, const struct engine_chunk *chunk, struct error *err)
{
	(void)err;
	struct edition *edition = context;
	edition->last_chunk = chunk->number;
	edition->stored_bytes += (int64_t)chunk->size;
	return true;
}

static bool resume(struct intake *intake, struct library *library, struct error *err)
{
	struct engine *engine = intake->engine;
	if (!engine->ops->last_dictionary)
		return true;
	if (!engine->ops->last_dictionary(engine, &intake->last_id, err))
		return false;
	struct edition edition = { .id = intake->last_id };
	if (!edition.id)
		return true;
	SCOPED(loan_return) struct loan loan = { 0 };
	if (!engine->ops->read_chunks(engine, edition.id, 0, count_chunk, &edition, err) ||
	    !library_borrow(library, edition.id, UINT32_MAX, &loan, err))
		return false;
	if (!loan.damaged) {
		edition.scribe = scribe_resume(&loan.dictionary);
		adopt(intake, edition);
	}
	return true;
}

// How many of the first parcels can be written together.
static size_t batch_size(const struct intake *intake, bool *full)
{
	struct parcel *const *parcels = intake->parcels.items;
	size_t count = 0, bytes = 0,
	       most = MIN(BATCH_BYTES, (size_t)intake->config->max_bytes / 16);
	SCOPED(strtab_deinit) struct strtab ids = { 0 };
	for (*full = false; count < intake->parcels.count && parcels[count]->ready; count++) {
		const struct parcel *next = parcels[count];
		bytes += (size_t)next->row.entry.bytes;
		bool repeat = strtab_add(&ids, next->row.entry.id, PROFILE_ID_BYTES) < count;
		*full = count && (count == BATCH_ROWS || bytes > most || repeat || next->failed ||
				  parcels[0]->failed || next->edition != parcels[0]->edition);
		if (*full)
			break;
	}
	return count;
}

// The lock is held on entry and on return, but not while the engine works.
static void write_batch(struct intake *intake, struct parcel *const *parcels, size_t count)
{
	struct edition *edition = parcels[0]->edition;
	SCOPED(buf_deinit) struct buf data = { 0 };
	struct engine_chunk chunk = { 0 };
	int64_t now = 0;
	for (size_t i = 0; i < count; i++)
		now = MAX(now, parcels[i]->row.entry.received);
	if (edition && scribe_write_chunk(edition->scribe, &data))
		chunk = (struct engine_chunk){ edition->id, ++edition->last_chunk,
					       MAX(edition->last_use,
						   last_use(intake, edition->id, now)),
					       data.data, data.size };
	pthread_mutex_unlock(&intake->lock);

	SCOPED(mem_release) struct engine_snapshot *rows = mem_zeroed(count, sizeof(*rows));
	for (size_t i = 0; i < count; i++)
		rows[i] = parcels[i]->row;
	struct error err;
	bool any = false;
	bool ok = intake->engine->ops->write(intake->engine, chunk.size ? &chunk : NULL, rows,
					     count, now, &err);
	for (size_t i = 0; i < count; i++) {
		any |= ok && rows[i].added;
		if (edition)
			roller_note(intake->roller, rows[i].source, rows[i].entry.start);
		parcels[i]->done(parcels[i]->context, ok && rows[i].added, ok ? NULL : &err);
	}

	pthread_mutex_lock(&intake->lock);
	if (!edition)
		return;
	// An engine may pass over the chunk if it had every snapshot already.
	edition->unstored_bytes = any ? 0 : (int64_t)chunk.size;
	if (any) {
		scribe_chunk_stored(edition->scribe);
		edition->stored_bytes += (int64_t)chunk.size;
	}
	// Once a lease has run out, another collector may have removed the earlier chunks.
	if (any && chunk.size && clock_wall() <= edition->last_use)
		edition->last_use = chunk.last_use;
}

static void *write_batches(void *context)
{
	struct intake *intake = context;
	int64_t next = 0;
	pthread_mutex_lock(&intake->lock);
	while (intake->parcels.count || !intake->stopping) {
		bool full;
		size_t count = batch_size(intake, &full);
		if (!count) {
			pthread_cond_wait(&intake->changed, &intake->lock);
			continue;
		}
		if (!full && !intake->stopping && clock_monotonic() < next) {
			struct timespec until = clock_to_timespec(next);
			pthread_cond_clockwait(&intake->changed, &intake->lock, CLOCK_MONOTONIC,
					       &until);
			continue;
		}
		next = clock_monotonic() + intake->engine->write_period;
		SCOPED(mem_release)
		struct parcel **batch = mem_copy(intake->parcels.items, count * sizeof(*batch));
		if (!batch[0]->failed)
			write_batch(intake, batch, count);
		for (size_t i = 0; i < count; i++) {
			intake->waiting_bytes -= (size_t)batch[i]->row.entry.bytes;
			release(&batch[i]->edition);
			buf_deinit(&batch[i]->data);
			free(batch[i]->name);
			free(batch[i]->reason);
			free(batch[i]);
		}
		vec_remove(&intake->parcels, 0, count);
		pthread_cond_broadcast(&intake->changed);
	}
	pthread_mutex_unlock(&intake->lock);
	return NULL;
}

static void dismantle(struct intake *intake)
{
	release(&intake->edition);
	vec_free(&intake->parcels);
	pthread_cond_destroy(&intake->changed);
	pthread_mutex_destroy(&intake->lock);
	free(intake);
}

struct intake *intake_create(const struct store_config *config, struct engine *engine,
			     struct library *library, struct roller *roller, struct error *err)
{
	struct intake *intake = mem_zeroed(1, sizeof(*intake));
	*intake = (struct intake){ config, engine, roller };
	pthread_mutex_init(&intake->lock, NULL);
	pthread_cond_init(&intake->changed, NULL);
	if (resume(intake, library, err)) {
		errno = pthread_create(&intake->thread, NULL, write_batches, intake);
		if (!errno)
			return intake;
		error_format(err, errno, "start a thread: %m");
	}
	dismantle(intake);
	return NULL;
}

void intake_destroy(struct intake *intake)
{
	if (!intake)
		return;
	pthread_mutex_lock(&intake->lock);
	intake->stopping = true;
	pthread_cond_broadcast(&intake->changed);
	pthread_mutex_unlock(&intake->lock);
	pthread_join(intake->thread, NULL);
	dismantle(intake);
}

static bool check_size(const struct store_config *config, const struct engine_snapshot *row,
		       struct error *err)
{
	if (row->entry.bytes > config->max_bytes / 2)
		return error_set(err, EFBIG, "the snapshot is over half of the store's size of %s",
				 units_size(config->max_bytes).text);
	return !*row->name || row->entry.bytes + ENGINE_NAMED_OVERHEAD <= config->max_named_bytes ||
	       error_set(err, EFBIG, "the snapshot is past the %s that named ones may take",
			 units_size(config->max_named_bytes).text);
}

// A small upload can fill a dictionary, so no third is begun while two wait to be written.
static bool is_crowded(struct intake *intake, int64_t now)
{
	if (intake->waiting_bytes > MAX_WAITING_BYTES || intake->parcels.count >= MAX_WAITING)
		return true;
	retire_if_due(intake, now);
	if (intake->edition)
		return false;
	const struct edition *first = NULL;
	vec_each(parcel, &intake->parcels) {
		first = first ? first : (*parcel)->edition;
		if ((*parcel)->edition && (*parcel)->edition != first)
			return true;
	}
	return false;
}

void intake_submit(struct intake *intake, const struct profile *snapshot, const struct buf *data,
		   int64_t now, store_outcome *done, void *context)
{
	struct error err;
	struct engine_snapshot row = row_describe(snapshot, data->size, now);
	if (!check_size(intake->config, &row, &err)) {
		done(context, false, &err);
		return;
	}
	struct parcel *parcel = mem_zeroed(1, sizeof(*parcel));
	*parcel = (struct parcel){ row, .name = mem_string(row.name),
				   .reason = mem_string(row.reason), .done = done,
				   .context = context };
	bool regular = snapshot->kind == PROFILE_REGULAR;
	SCOPED(mem_release) uint64_t *digests = regular ? scribe_digest(snapshot) : NULL;
	SCOPED(mem_release) uint32_t *numbers = NULL;

	pthread_mutex_lock(&intake->lock);
	while (is_crowded(intake, now))
		pthread_cond_wait(&intake->changed, &intake->lock);
	if (regular) {
		parcel->edition = current_edition(intake, now);
		parcel->row.dictionary = parcel->edition->id;
		numbers = scribe_number(parcel->edition->scribe, snapshot, digests);
	}
	vec_push(&intake->parcels, parcel);
	intake->waiting_bytes += data->size;
	pthread_mutex_unlock(&intake->lock);

	if (regular)
		parcel->failed = !bare_pack(snapshot, numbers, &parcel->data, &err);
	else
		buf_append(&parcel->data, data->data, data->size);
	parcel->row.name = parcel->name;
	parcel->row.reason = parcel->reason;
	parcel->row.data = parcel->data.data;
	parcel->row.size = parcel->data.size;
	if (parcel->failed)
		done(context, false, &err);

	pthread_mutex_lock(&intake->lock);
	parcel->ready = true;
	pthread_cond_broadcast(&intake->changed);
	pthread_mutex_unlock(&intake->lock);
}

int64_t intake_oldest_in_use(struct intake *intake, int64_t now)
{
	pthread_mutex_lock(&intake->lock);
	retire_if_due(intake, now);
	// So that a collector which has had no upload still removes what others have left.
	intake->last_id = MAX(intake->last_id, (now >> ID_RANDOM_BITS << ID_RANDOM_BITS) - 1);
	int64_t id = intake->edition ? intake->edition->id : intake->last_id + 1;
	vec_each(parcel, &intake->parcels)
		id = (*parcel)->edition ? MIN(id, (*parcel)->edition->id) : id;
	pthread_mutex_unlock(&intake->lock);
	return id;
}
