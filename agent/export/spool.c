#include "agent/export/spool.h"

#include <errno.h>

#include "agent/export/envelope.h"
#include "agent/export/folder.h"
#include "agent/export/spool_dir.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"

#define FIRST_SUSPECT_DELAY (250 * MILLISECOND)
#define MAX_SUSPECT_DELAY (10 * MINUTE)

struct entry {
	struct spool_file file;
	struct buf memory; // The file's bytes, until they could be written.
	bool claimed;
	int64_t due;
	uint64_t failed_round; // Or 0.
	int64_t failed_at;
	int64_t suspect_delay; // 0 unless it has failed in two rounds.
};

struct spool {
	struct spool_dir dir;
	struct spool_rules rules;
	VEC(struct entry) entries; // Oldest first.
	uint64_t first_sequence, next_sequence; // Of this run.
	uint64_t round; // From 1. Each delivery starts a new one.
	uint64_t unreported;
	uint64_t at_risk; // What a crash would add to unreported: all in memory, and their reports.
	size_t claimed_size; // Of the body that is out.
	bool disk_failing;
	struct tally tally;
};

static void save_unreported(struct spool *spool)
{
	spool_dir_set_unreported(&spool->dir, spool->unreported + spool->at_risk);
}

static void release_memory(struct spool *spool, struct entry *entry)
{
	spool->tally.memory_bytes -= entry->file.space;
	spool->at_risk -= 1 + entry->file.reports;
	buf_deinit(&entry->memory);
	save_unreported(spool);
}

static void remove_entry(struct spool *spool, size_t at)
{
	struct entry *entry = &spool->entries.items[at];
	spool->tally.waiting -= !entry->file.damaged;
	if (entry->memory.size) {
		release_memory(spool, entry);
	} else {
		// The count goes first: a crash in between then counts twice, rather than never.
		save_unreported(spool);
		spool_dir_remove(&spool->dir, &entry->file);
		spool->tally.disk_bytes -= entry->file.space;
	}
	vec_remove(&spool->entries, at, 1);
}

static void count_drop(struct spool *spool, const struct entry *entry, enum drop_reason reason,
		       const char *detail)
{
	tally_drop(&spool->tally, reason, 1, detail);
	spool->tally.lost |= entry->file.sequence >= spool->first_sequence;
	spool->unreported += 1 + entry->file.reports;
}

// Drops the oldest files until `space` more fits. It drops none if that cannot be reached.
static bool make_room(struct spool *spool, uint64_t space)
{
	if (spool->tally.disk_bytes + space <= spool->rules.cap)
		return true;
	uint64_t claimed = 0;
	vec_each(entry, &spool->entries)
		if (entry->claimed && !entry->memory.size)
			claimed = entry->file.space;
	if (claimed + space > spool->rules.cap)
		return false;
	for (size_t at = 0; spool->tally.disk_bytes + space > spool->rules.cap;) {
		const struct entry *entry = &spool->entries.items[at];
		if (entry->claimed || entry->memory.size) {
			at++;
			continue;
		}
		if (!entry->file.damaged)
			count_drop(spool, entry, DROP_FULL, NULL);
		remove_entry(spool, at);
	}
	return true;
}

struct spool *spool_create(int state_dir, struct spool_rules rules, struct error *err)
{
	struct spool *spool = mem_zeroed(1, sizeof(*spool));
	*spool = (struct spool){ .rules = rules, .round = 1, .tally = { rules.name, rules.title } };
	spool_file_list files = { 0 };
	bool ok = spool_dir_init(&spool->dir, state_dir, rules.name, &files, err);
	vec_each(file, &files) {
		vec_push(&spool->entries, (struct entry){ .file = *file });
		spool->tally.waiting += !file->damaged;
		spool->tally.disk_bytes += file->space;
		spool->first_sequence = spool->next_sequence = file->sequence + 1;
	}
	vec_free(&files);
	if (!ok) {
		spool_destroy(spool);
		return NULL;
	}
	spool->unreported = spool->dir.unreported;
	make_room(spool, 0); // The cap may have been lowered.
	return spool;
}

void spool_destroy(struct spool *spool)
{
	if (!spool)
		return;
	vec_each(entry, &spool->entries)
		buf_deinit(&entry->memory);
	vec_free(&spool->entries);
	spool_dir_deinit(&spool->dir);
	free(spool);
}

uint64_t spool_unreported(const struct spool *spool)
{
	return spool->unreported;
}

static bool write_entry(struct spool *spool, const struct entry *entry)
{
	struct error err;
	bool ok = spool_dir_write(&spool->dir, &entry->file, &entry->memory, &err);
	if (!ok && !spool->disk_failing)
		log_warning("spool/%s: %s; holding up to %s of snapshots in memory",
			    spool->dir.name, err.text, units_size(SPOOL_MAX_MEMORY).text);
	else if (ok && spool->disk_failing)
		log_info("spool/%s can be written again", spool->dir.name);
	spool->disk_failing = !ok;
	return ok;
}

void spool_flush(struct spool *spool)
{
	// Only the newest may push older files out, which spool_put() has seen to.
	for (size_t at = spool->entries.count; at-- > 0 && spool->tally.memory_bytes;) {
		struct entry *entry = &spool->entries.items[at];
		if (!entry->memory.size ||
		    spool->tally.disk_bytes + entry->file.space > spool->rules.cap)
			continue;
		if (!write_entry(spool, entry))
			return;
		spool->tally.disk_bytes += entry->file.space;
		release_memory(spool, entry);
	}
}

static void trim_memory(struct spool *spool)
{
	for (size_t at = 0;
	     spool->tally.memory_bytes > SPOOL_MAX_MEMORY && at + 1 < spool->entries.count;) {
		const struct entry *entry = &spool->entries.items[at];
		if (entry->claimed || !entry->memory.size) {
			at++;
			continue;
		}
		count_drop(spool, entry, spool->disk_failing ? DROP_DISK : DROP_FULL, NULL);
		remove_entry(spool, at);
	}
}

void spool_put(struct spool *spool, const struct buf *body, uint64_t reports, int64_t time)
{
	if (body->size > ENVELOPE_MAX_BODY) {
		spool_count_lost(spool, DROP_ENCODING, 1, "it is too large");
		return;
	}
	struct entry entry = { .file = { .sequence = spool->next_sequence++, .reports = reports } };
	envelope_seal(&entry.memory, body->data, body->size, time);
	entry.file.space = folder_space(entry.memory.size);
	if (!make_room(spool, entry.file.space))
		log_every(HOUR, LOG_LEVEL_WARNING,
			  "--spool-size leaves no room for a snapshot of %s; it waits in memory",
			  units_size((int64_t)body->size).text);
	vec_push(&spool->entries, entry);
	spool->unreported -= reports;
	spool->at_risk += 1 + reports;
	spool->tally.waiting++;
	spool->tally.memory_bytes += entry.file.space;
	spool_flush(spool);
	trim_memory(spool);
	save_unreported(spool);
}

void spool_count_lost(struct spool *spool, enum drop_reason reason, uint64_t count,
		      const char *detail)
{
	tally_drop(&spool->tally, reason, count, detail);
	spool->tally.lost = true;
	spool->unreported += count;
	save_unreported(spool);
}

static bool is_suspect(const struct spool *spool, const struct entry *entry)
{
	return entry->suspect_delay || (entry->failed_round && entry->failed_round != spool->round);
}

// The newest (or oldest) that has not failed in this round, or else the one that failed longest
// ago.
static struct entry *choose(struct spool *spool, int64_t now, int64_t *due)
{
	struct entry *best = NULL;
	*due = INT64_MAX;
	for (size_t i = 0, count = spool->entries.count; i < count; i++) {
		struct entry *entry =
			&spool->entries.items[spool->rules.oldest_first ? i : count - 1 - i];
		if (entry->file.damaged)
			continue;
		if (entry->due > now)
			*due = MIN(*due, entry->due);
		else if (entry->failed_round != spool->round)
			return entry;
		else if (!best || entry->failed_at < best->failed_at)
			best = entry;
	}
	return best;
}

static void handle_unreadable(struct spool *spool, struct entry *entry, const struct error *err,
			      int64_t now)
{
	if (err->code == ENOTSUP) {
		log_every(HOUR, LOG_LEVEL_WARNING, "%s; leaving it", err->text);
		entry->due = INT64_MAX;
	} else if (err->code == EMFILE || err->code == ENFILE || err->code == ENOMEM) {
		log_every(MINUTE, LOG_LEVEL_WARNING, "%s; will try again", err->text);
		entry->due = now + SECOND;
	} else {
		count_drop(spool, entry, DROP_DAMAGED, err->text);
		save_unreported(spool);
		if (spool_dir_set_aside(&spool->dir, &entry->file))
			spool->tally.waiting--;
		else
			remove_entry(spool, entry - spool->entries.items);
	}
}

bool spool_claim(struct spool *spool, int64_t now, struct parcel *parcel, int64_t *due)
{
	for (struct entry *entry; (entry = choose(spool, now, due));) {
		struct error err;
		parcel->file.size = 0;
		if (entry->memory.size) {
			buf_append(&parcel->file, entry->memory.data, entry->memory.size);
		} else if (!spool_dir_read(&spool->dir, &entry->file, &parcel->file, &err)) {
			handle_unreadable(spool, entry, &err, now);
			continue;
		}
		parcel->time = envelope_time(parcel->file.data);
		if (spool->rules.max_age && parcel->time < clock_wall() - spool->rules.max_age) {
			count_drop(spool, entry, DROP_TOO_OLD, NULL);
			remove_entry(spool, entry - spool->entries.items);
			continue;
		}
		entry->claimed = true;
		parcel->body = parcel->file.data + ENVELOPE_HEADER_BYTES;
		parcel->size = parcel->file.size - ENVELOPE_HEADER_BYTES;
		parcel->suspect = is_suspect(spool, entry);
		spool->claimed_size = parcel->size;
		return true;
	}
	return false;
}

static void note_failure(const struct spool *spool, struct entry *entry, int64_t now)
{
	if (is_suspect(spool, entry))
		entry->suspect_delay =
			MIN(MAX(entry->suspect_delay * 2, FIRST_SUSPECT_DELAY), MAX_SUSPECT_DELAY);
	entry->due = now + entry->suspect_delay;
	entry->failed_round = spool->round;
	entry->failed_at = now;
}

static struct entry *claimed_entry(const struct spool *spool)
{
	size_t at = spool->entries.count - 1;
	while (!spool->entries.items[at].claimed)
		at--;
	return &spool->entries.items[at];
}

void spool_replace(struct spool *spool, const struct buf *body, int64_t time)
{
	struct entry *entry = claimed_entry(spool);
	bool had_file = !entry->memory.size;
	if (had_file)
		spool->tally.disk_bytes -= entry->file.space;
	else
		release_memory(spool, entry);
	envelope_seal(&entry->memory, body->data, body->size, time);
	entry->file.space = folder_space(entry->memory.size);
	spool->at_risk += 1 + entry->file.reports;
	spool->tally.memory_bytes += entry->file.space;
	spool_flush(spool);
	save_unreported(spool);
	// If the new file did not take its place, the old one must still never be sent again.
	if (had_file && entry->memory.size)
		spool_dir_remove(&spool->dir, &entry->file);
}

void spool_settle(struct spool *spool, enum verdict verdict, const char *detail, int64_t now)
{
	struct entry *entry = claimed_entry(spool);
	size_t at = (size_t)(entry - spool->entries.items);
	entry->claimed = false;
	spool->tally.failures += verdict != VERDICT_DELIVERED;
	if (verdict == VERDICT_DELIVERED) {
		tally_delivery(&spool->tally, spool->claimed_size);
		spool->round++;
		remove_entry(spool, at);
	} else if (verdict == VERDICT_REFUSED || verdict == VERDICT_PARTLY_REFUSED) {
		count_drop(spool, entry,
			   verdict == VERDICT_REFUSED ? DROP_REFUSED : DROP_PARTLY_REFUSED, detail);
		remove_entry(spool, at);
	} else if (verdict == VERDICT_FAILED) {
		note_failure(spool, entry, now);
	}
}

struct tally spool_tally(const struct spool *spool)
{
	return spool->tally;
}
