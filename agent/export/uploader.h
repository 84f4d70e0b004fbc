// Carries snapshots from one spool to one server, one at a time.
//
// Its spool is touched only in the exporter's disk job, and its client only in its own network job.
// A turn of the disk job is uploader_begin_turn() on the loop, the functions marked "disk job", and
// uploader_end_turn() on the loop.
#pragma once

#include "agent/export/config.h"
#include "agent/export/encoding.h"
#include "base/workers.h"

struct uploader;

struct uploader_host {
	struct loop *loop;
	struct workers *workers;
	int state_dir;
	// On the loop, when the uploader may want a turn or may have drained.
	void (*changed)(void *context);
	void *context;
};

// `backend` is NULL for the collector. It and the config are borrowed.
struct uploader *uploader_create(const struct receiver *receiver, const struct backend *backend,
				 const struct export_config *config, struct uploader_host host,
				 struct error *err);
void uploader_destroy(struct uploader *uploader); // Accepts NULL. No job may be busy.

bool uploader_takes_copies(const struct uploader *uploader);
bool uploader_wants_turn(const struct uploader *uploader);
void uploader_begin_turn(struct uploader *uploader);
void uploader_store(struct uploader *uploader, struct encoding *encoding); // Disk job.
void uploader_count_overload(struct uploader *uploader, uint64_t count); // Disk job.
void uploader_work(struct uploader *uploader); // Disk job, last in each turn.
void uploader_end_turn(struct uploader *uploader);

// Between turns, once nothing more will be stored. It uploads what it can until --drain-timeout.
void uploader_drain(struct uploader *uploader);
bool uploader_is_drained(const struct uploader *uploader);

struct tally uploader_tally(const struct uploader *uploader); // As of the last turn.
