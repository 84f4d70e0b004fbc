// Queues a recording's records in order of time, and notes what folding must know in advance.
#include "fold/state.h"
#include "perfdata/assist.h"

// A whole file is sorted at once if it fits, as perf's rounds do not always hold.
#define QUEUE_BYTES (128 * MIB)
#define QUEUE_MAX_BYTES (512 * MIB)
#define MAX_DEFERRED_BYTES (256 * MIB)
#define MAX_PATHS 1000000
#define NO_TAG UINT32_MAX

void intake_reset(struct folder *f)
{
	map_deinit(&f->survey.inodes);
	map_deinit(&f->survey.new_images);
	map_deinit(&f->survey.deferred);
	arena_deinit(&f->survey.deferred_records);
	f->survey = (struct survey){ 0 };
}

// The header is replaced with each file, while queued samples still need their event.
void intake_note_events(struct folder *f)
{
	if (!f->header.events_changed)
		return;
	f->header.events_changed = false;
	f->tags.count = 0;
	f->sampling_tag = NO_TAG;
	vec_each(event, &f->header.events) {
		uint32_t tag = NO_TAG;
		if (f->events.count < PROFILE_MAX_EVENTS)
			tag = intern_item(&f->event_index, &f->events, *event);
		vec_push(&f->tags, tag);
		if (f->sampling_tag == NO_TAG &&
		    (event->type != PERF_TYPE_SOFTWARE || event->config != PERF_COUNT_SW_DUMMY))
			f->sampling_tag = tag;
	}
}

static void note_time(struct survey *survey, int64_t time)
{
	if (!time)
		return;
	survey->first = survey->first ? MIN(survey->first, time) : time;
	survey->last = MAX(survey->last, time);
	survey->round_first = survey->round_first ? MIN(survey->round_first, time) : time;
	survey->round_last = MAX(survey->round_last, time);
}

// The kernel reports a loss once it has room again, which is after perf's previous round.
static void note_loss(struct folder *f, int64_t time)
{
	const struct survey *survey = &f->survey;
	int64_t from = survey->earlier_round_first ? survey->earlier_round_first
						   : MIN(f->latest, time - SECOND);
	if (!f->doubt_until || f->doubt_until < f->latest - MINUTE)
		f->doubt_from = from;
	f->doubt_from = MIN(f->doubt_from, from);
	f->doubt_until = MAX(f->doubt_until, MAX(time, survey->last));
	f->wants_processes = true;
}

static void note_mapping(struct survey *survey, const uint8_t *record)
{
	struct perf_mapping mapping;
	if (!perf_decode_mapping(record, &mapping) || !mapping.inode || !mapping.executable ||
	    survey->inodes.count >= MAX_PATHS)
		return;
	uint64_t key = hash_bytes(mapping.path, strlen(mapping.path));
	uint64_t known = map_get(&survey->inodes, key);
	if (known != mapping.inode)
		map_put(&survey->inodes, key, known ? UINT64_MAX : mapping.inode);
}

static void note_new_image(struct survey *survey, const uint8_t *record, int64_t time)
{
	struct perf_task task;
	struct perf_comm comm;
	int32_t pid = -1;
	if (perf_record_head(record).type == PERF_RECORD_COMM)
		pid = perf_decode_comm(record, &comm) && comm.exec ? comm.pid : -1;
	else if (perf_decode_task(record, &task) && task.pid == task.tid)
		pid = task.pid;
	if (pid >= 0 && (uint64_t)time > map_get(&survey->new_images, (uint32_t)pid))
		map_put(&survey->new_images, (uint32_t)pid, (uint64_t)time);
}

static void note_deferred(struct survey *survey, const uint8_t *record)
{
	struct perf_deferred_chain chain;
	if (perf_decode_deferred_chain(record, &chain) &&
	    survey->deferred_records.bytes < MAX_DEFERRED_BYTES)
		map_put_pointer(&survey->deferred, chain.cookie,
				arena_copy(&survey->deferred_records, record,
					   perf_record_head(record).size));
}

// Whether the record is to be queued.
static bool survey_record(struct folder *f, const uint8_t *record, int64_t time)
{
	uint64_t lost;
	switch (perf_record_head(record).type) {
	case PERF_RECORD_SAMPLE:
		f->survey.samples++;
		return true;
	case PERF_RECORD_MMAP2:
		if (f->header.build_ids.count)
			note_mapping(&f->survey, record);
		return true;
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
		if (f->options.live)
			note_new_image(&f->survey, record, time);
		return true;
	case PERF_RECORD_LOST:
		note_loss(f, time);
		return true;
	case PERF_RECORD_LOST_SAMPLES:
		f->survey.lost_samples += perf_decode_lost(record, &lost) ? lost : 0;
		return false;
	case RECORD_CALLCHAIN_DEFERRED:
		note_deferred(&f->survey, record);
		return false;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_EXIT:
	case PERF_RECORD_KSYMBOL:
	case PERF_RECORD_CGROUP:
		return true;
	default:
		return false;
	}
}

static void relieve_queue(struct folder *f, int64_t before)
{
	round_begin(f);
	intake_drain(f, before);
	order_detach(&f->order);
}

static void end_round(struct folder *f, int64_t horizon)
{
	struct survey *survey = &f->survey;
	if (order_bytes(&f->order) > QUEUE_BYTES && !survey->in_parts)
		relieve_queue(f, MIN(horizon, survey->earlier_round_last));
	if (survey->round_first) {
		survey->earlier_round_first = survey->round_first;
		survey->earlier_round_last = survey->round_last;
	}
	survey->round_first = 0;
}

static uint32_t assisted_tag(const struct folder *f, const uint8_t *record)
{
	uint64_t position = map_get(&f->header.event_by_id, assist_event(record));
	return position ? f->tags.items[position - 1] : f->sampling_tag;
}

void intake_read(struct folder *f, struct perf_reader *reader, int64_t horizon)
{
	// Room that is not used takes no memory, but each move of the queue does.
	if (!f->options.live)
		vec_reserve(&f->order.entries,
			    MIN(reader->file.size / 4, QUEUE_BYTES) / sizeof(struct order_entry));
	for (struct perf_record record; perf_reader_next(reader, &record);) {
		uint32_t type = perf_record_head(record.data).type, event = 0;
		int64_t time;
		f->stats.records++;
		if (record.after_damage)
			note_loss(f, f->survey.last);
		if (type == RECORD_FINISHED_ROUND) {
			end_round(f, horizon);
			continue;
		}
		bool assisted = type == PERF_RECORD_SAMPLE && f->header.events.count &&
				assist_recognize(record.data);
		if (assisted) {
			time = assist_time(record.data);
		} else if (type == PERF_RECORD_LOST && assist_wrote_loss(record.data)) {
			time = f->survey.last ? f->survey.last : f->latest;
		} else if (!perf_record_identify(&f->header, record.data, &event, &time)) {
			if (type == PERF_RECORD_SAMPLE) {
				perf_reader_complain(reader,
						     "a sample is damaged, or of no known event");
				continue;
			}
			event = 0;
			time = 0;
		}
		if (!survey_record(f, record.data, time))
			continue;
		note_time(&f->survey, time);
		uint32_t tag = 0;
		if (type == PERF_RECORD_SAMPLE) {
			intake_note_events(f);
			tag = assisted ? assisted_tag(f, record.data) : f->tags.items[event];
		}
		if (tag == NO_TAG)
			perf_reader_complain(reader, "the recordings have too many kinds of event");
		else
			order_push(&f->order, time, record.data, tag, record.transient);
		if (order_bytes(&f->order) > QUEUE_MAX_BYTES)
			relieve_queue(f, INT64_MAX);
	}
}

void intake_drain(struct folder *f, int64_t before)
{
	for (struct order_entry entry; order_take(&f->order, before, &entry);) {
		if (entry.time > f->latest) {
			f->latest = entry.time;
			table_expire(&f->table, entry.time);
		}
		surroundings_advance(f, entry.time);
		if (!records_fold(f, &entry) && !f->damaged_records++)
			f->first_damaged = entry.record;
		modules_trim(f->modules);
		if (f->options.confined)
			rehearsal_consider(f);
	}
}
