#include "agent/control/totals.h"

#include "base/metrics.h"
#include "base/text.h"
#include "host/usage.h"
#include "profile/waiting.h"

#define PREFIX "perfsnap_agent_"

static double seconds(int64_t ns)
{
	return (double)ns / (double)SECOND;
}

static void add_named(struct named_totals *named, const char *name, double amount)
{
	size_t at = 0, room = sizeof(named->items[0].name);
	while (at < named->count && strncmp(named->items[at].name, name, room - 1) != 0)
		at++;
	if (at == TOTALS_MAX_NAMES)
		return;
	if (at == named->count)
		text_copy(named->items[named->count++].name, room, name);
	named->items[at].total += amount;
}

void totals_add(struct totals *totals, const struct profile *profile)
{
	totals->snapshots++;
	totals->last_end = profile->end;
	uint32_t waits = wait_event(profile);
	vec_each(sample, &profile->samples)
		totals->samples += sample->event == waits ? 0 : sample->count;
	vec_each(loss, &profile->losses)
		add_named(&totals->losses, profile_text(profile, loss->name), (double)loss->count);
	vec_each(gap, &profile->gaps)
		add_named(&totals->gap_seconds, profile_text(profile, gap->name),
			  seconds(gap->end - gap->start));
}

static void write_labelled(struct buf *out, const char *metric, const char *key, const char *name,
			   double value)
{
	metrics_value(out, metric, (const char *const[]){ key, name, NULL }, value);
}

static void write_named(struct buf *out, const char *metric, const char *help, const char *key,
			const struct named_totals *named)
{
	metrics_header(out, metric, "counter", help);
	for (size_t i = 0; i < named->count; i++)
		write_labelled(out, metric, key, named->items[i].name, named->items[i].total);
}

static void write_snapshots(const struct totals *totals, struct buf *out)
{
	metrics_counter(out, PREFIX "snapshots_total", "Snapshots made.", totals->snapshots);
	metrics_counter(out, PREFIX "samples_total", "Samples in them.", totals->samples);
	metrics_gauge(out, PREFIX "last_snapshot_timestamp_seconds", "When the last one ended.",
		      seconds(totals->last_end));
	write_named(out, PREFIX "losses_total", "What snapshots say is missing from them.", "kind",
		    &totals->losses);
	write_named(out, PREFIX "gap_seconds_total", "Time that was not recorded.", "reason",
		    &totals->gap_seconds);
}

static void write_recording(const struct pipeline_stats *stats, struct buf *out)
{
	const struct recorder_stats *r = &stats->recorder;
	metrics_gauge(out, PREFIX "recording", "Whether perf is recording.", stats->recording);
	metrics_gauge(out, PREFIX "bpf_attached", "Whether BPF takes the samples.", r->assisted);
	metrics_gauge(out, PREFIX "off_cpu", "Whether waits are being recorded.", stats->off_cpu);
	metrics_gauge(out, PREFIX "perf_pid", "perf's process id, or 0.", r->pid);
	metrics_gauge(out, PREFIX "frequency_hertz", "The sampling rate now.",
		      1 / seconds(r->period));
	metrics_counter(out, PREFIX "rotations_total", "Files that perf finished.", r->rotations);
	metrics_counter(out, PREFIX "early_rotations_total", "Of those, the ones ended for size.",
			r->early_rotations);
	metrics_counter(out, PREFIX "demanded_rotations_total", "Rotations asked for by triggers.",
			stats->demanded_rotations);
	metrics_header(out, PREFIX "perf_restarts_total", "counter",
		       "Times that perf was replaced.");
	for (int why = 0; why < OUTAGE_COUNT; why++)
		write_labelled(out, PREFIX "perf_restarts_total", "reason", outage_names[why],
			       r->outages[why]);
	metrics_gauge(out, PREFIX "live_file_bytes", "Size of the file that perf is writing.",
		      r->live_bytes);
	metrics_gauge(out, PREFIX "backlog_bytes", "Size of the files that wait to be folded.",
		      stats->backlog.bytes);
	metrics_counter(out, PREFIX "dropped_files_total", "Files dropped as folding was behind.",
			stats->dropped_files);
	metrics_counter(out, PREFIX "damaged_files_total", "Files that could be read only in part.",
			stats->damaged_files);
}

static void write_folding(const struct fold_stats *fold, struct pin_stats pins, struct buf *out)
{
	metrics_counter(out, PREFIX "folded_bytes_total", "Bytes of perf's files read.",
			fold->bytes);
	metrics_counter(out, PREFIX "folded_samples_total",
			"Samples folded, before --include and --exclude.", fold->samples);
	metrics_counter(out, PREFIX "folded_waits_total", "Likewise, waits.", fold->waits);
	metrics_counter(out, PREFIX "lost_records_total", "Records that did not fit perf's rings.",
			fold->lost_records);
	metrics_counter(out, PREFIX "late_samples_total", "Samples that came after their window.",
			fold->late_samples);
	metrics_counter(out, PREFIX "truncated_stacks_total",
			"Stacks that do not reach their root.", fold->truncated_stacks);
	metrics_counter(out, PREFIX "frames_total", "Frames in all stacks.", fold->frames);
	metrics_counter(out, PREFIX "unnamed_frames_total", "Of those, the ones with no name.",
			fold->unnamed_frames);
	metrics_gauge(out, PREFIX "tracked_processes", "Processes whose maps are held.",
		      fold->processes);
	metrics_gauge(out, PREFIX "tracked_binaries", "Binaries that are known.", fold->modules);
	metrics_gauge(out, PREFIX "cache_bytes", "Memory of cached names and unwind rules.",
		      fold->cache_bytes);
	metrics_counter(out, PREFIX "binaries_set_aside_total",
			"Binaries that crashed or hung the parser.", fold->files_set_aside);
	metrics_gauge(out, PREFIX "parser_pid", "The parser's process id, or 0.", fold->parser_pid);
	metrics_counter(out, PREFIX "parser_restarts_total", "Times that the parser was replaced.",
			fold->parser_restarts);
	metrics_gauge(out, PREFIX "pinned_files", "Binaries held open until they are folded.",
		      pins.held);
	metrics_counter(out, PREFIX "escaped_files_total", "Mappings whose file was not caught.",
			pins.escaped);
}

static void write_usage(struct totals *totals, struct usage perf, struct buf *out)
{
	struct usage children = usage_of_children();
	// The two were not read at one instant, and a counter must never fall.
	totals->helpers_cpu = MAX(totals->helpers_cpu, children.cpu - perf.cpu);
	const struct {
		const char *name;
		struct usage usage;
	} parts[] = { { "agent", usage_of(getpid()) },
		      { "perf", perf },
		      { "helpers",
			{ totals->helpers_cpu, MAX(children.resident - perf.resident, 0) } } };
	metrics_header(out, PREFIX "cpu_seconds_total", "counter", "CPU time used.");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		write_labelled(out, PREFIX "cpu_seconds_total", "part", parts[i].name,
			       seconds(parts[i].usage.cpu));
	metrics_header(out, PREFIX "resident_bytes", "gauge", "Resident memory.");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		write_labelled(out, PREFIX "resident_bytes", "part", parts[i].name,
			       parts[i].usage.resident);
}

void totals_write_metrics(struct totals *totals, const struct pipeline_stats *pipeline,
			  struct pin_stats pins, struct buf *out)
{
	metrics_header(out, PREFIX "build_info", "gauge", "The agent's version.");
	write_labelled(out, PREFIX "build_info", "version", PERFSNAP_VERSION, 1);
	write_snapshots(totals, out);
	write_recording(pipeline, out);
	write_folding(&pipeline->fold, pins, out);
	write_usage(totals, pipeline->perf, out);
}
