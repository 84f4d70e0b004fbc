// Applies one record to what is known of the machine.
#include <sys/sysmacros.h>

#include "fold/state.h"
#include "perfdata/assist.h"

#define MAX_PERIOD (UINT64_C(1) << 48) // Three days of nanoseconds, and any hardware's counter.

// perf lists one id for each path, which is no help where a path stood for several files.
static struct build_id listed_id(const struct folder *f, const char *path)
{
	if (!f->header.build_ids.count ||
	    map_get(&f->survey.inodes, hash_bytes(path, strlen(path))) == UINT64_MAX)
		return (struct build_id){ 0 };
	return build_id_from_perf(perf_header_build_id(&f->header, path));
}

static bool fold_mapping(struct folder *f, const struct order_entry *entry)
{
	struct perf_mapping mapping;
	if (!perf_decode_mapping(entry->record, &mapping))
		return false;
	if (mapping.guest || f->options.no_names)
		return true;
	if (mapping.kernel) {
		kernel_map(&f->kernel, &mapping);
	} else if (mapping.executable && mapping.pid) { // All in other PID namespaces have pid 0.
		struct file_claim claim = { makedev(mapping.major, mapping.minor),
					    mapping.inode,
					    build_id_from_perf(&mapping.build_id),
					    listed_id(f, mapping.path),
					    mapping.path,
					    mapping.generation };
		int64_t time = entry->time ? entry->time : f->survey.first;
		table_map(&f->table, mapping.pid,
			  (struct mapping){ mapping.start, mapping.end, mapping.offset,
					    modules_bind(f->modules, &claim, time) });
	}
	return true;
}

static bool fold_comm(struct folder *f, const struct order_entry *entry)
{
	struct perf_comm comm;
	if (!perf_decode_comm(entry->record, &comm))
		return false;
	if (comm.exec)
		table_exec(&f->table, comm.pid, comm.name, entry->time);
	else
		table_rename(&f->table, comm.pid, comm.tid, comm.name);
	return true;
}

static bool fold_fork(struct folder *f, const struct order_entry *entry)
{
	struct perf_task task;
	if (!perf_decode_task(entry->record, &task))
		return false;
	if (!task.synthesized) {
		table_fork(&f->table, task.pid, task.tid, task.parent_pid, task.parent_tid,
			   entry->time);
		return true;
	}
	// It only says who the parent is. The process has had mappings of its own for a long time.
	struct thread *thread = table_thread(&f->table, task.pid, task.tid);
	if (thread && task.pid == task.tid)
		thread->process->parent_pid = task.parent_pid;
	if (thread)
		thread->exited = 0;
	return true;
}

static bool fold_exit(struct folder *f, const struct order_entry *entry)
{
	struct perf_task task;
	if (!perf_decode_task(entry->record, &task))
		return false;
	struct thread *thread = table_thread(&f->table, task.pid, task.tid);
	waits_note_running(f, task.tid, entry->time);
	// A record without a time of its own has been sorted to the front.
	if (thread && (entry->time || !f->survey.last))
		table_exit(&f->table, thread, entry->time);
	return true;
}

static bool fold_runtime_record(struct folder *f, unsigned kind, const struct perf_sample *record,
				int64_t time)
{
	struct thread *thread = table_thread(&f->table, record->pid, record->tid);
	return !thread || f->options.no_names ||
	       runtimes_take_record(&f->runtimes, kind,
				    &(struct runtime_sample){ record, thread->process, time });
}

static bool fold_other_kind(struct folder *f, unsigned kind, const struct perf_sample *record,
			    int64_t time)
{
	switch (assist_range(kind)) {
	case ASSIST_WAIT_KINDS:
		return waits_fold(f, kind, record, time);
	case ASSIST_RUNTIME_KINDS:
		return fold_runtime_record(f, kind, record, time);
	case ASSIST_CALL_KINDS:
		return calls_fold(f, kind, record, time);
	default:
		return true;
	}
}

bool records_fold_assisted(struct folder *f, const uint8_t *record, int64_t time)
{
	struct perf_sample sample;
	unsigned kind;
	return assist_decode(record, &kind, &sample) && fold_other_kind(f, kind, &sample, time);
}

static bool fold_sample(struct folder *f, const struct order_entry *entry)
{
	struct perf_sample sample;
	unsigned kind = ASSIST_SAMPLE;
	bool whole =
		assist_recognize(entry->record)
			? assist_decode(entry->record, &kind, &sample)
			: perf_decode_sample(&f->events.items[entry->tag], entry->record, &sample);
	if (!whole || sample.period > MAX_PERIOD)
		return false;
	if (kind != ASSIST_SAMPLE)
		return fold_other_kind(f, kind, &sample, entry->time);
	samples_fold(f, &sample, entry->tag, entry->time);
	return true;
}

static bool fold_ksymbol(struct folder *f, const uint8_t *record)
{
	struct perf_ksymbol symbol;
	if (!perf_decode_ksymbol(record, &symbol))
		return false;
	if (!f->options.no_names)
		kernel_change_symbol(&f->kernel, &symbol);
	return true;
}

static bool fold_cgroup(struct folder *f, const uint8_t *record)
{
	struct perf_cgroup cgroup;
	if (!perf_decode_cgroup(record, &cgroup))
		return false;
	f->wants_processes |=
		!cgroups_add(&f->cgroups, cgroup.id, cgroup.path, strlen(cgroup.path));
	return true;
}

static bool fold_lost(struct folder *f, const uint8_t *record)
{
	uint64_t count;
	if (!perf_decode_lost(record, &count))
		return false;
	f->stats.lost_records += count;
	return true;
}

bool records_fold(struct folder *f, const struct order_entry *entry)
{
	switch (perf_record_head(entry->record).type) {
	case PERF_RECORD_SAMPLE:
		return fold_sample(f, entry);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return fold_mapping(f, entry);
	case PERF_RECORD_COMM:
		return fold_comm(f, entry);
	case PERF_RECORD_FORK:
		return fold_fork(f, entry);
	case PERF_RECORD_EXIT:
		return fold_exit(f, entry);
	case PERF_RECORD_KSYMBOL:
		return fold_ksymbol(f, entry->record);
	case PERF_RECORD_CGROUP:
		return fold_cgroup(f, entry->record);
	case PERF_RECORD_LOST:
		return fold_lost(f, entry->record);
	default:
		return true;
	}
}
