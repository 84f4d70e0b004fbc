// Finishes a profile: its times, what it lacks, and what it is of.
#include <stdio.h>

#include "fold/state.h"
#include "profile/view.h"
#include "symbols/pins.h"

#define BETWEEN_RENEWALS SECOND

static void add_losses(struct folder *f, struct profile *profile, bool closing)
{
	const struct fold_stats *now = &f->stats, *then = &f->at_last_cut;
	profile_add_loss(profile, "lost_records", now->lost_records - then->lost_records);
	profile_add_loss(profile, "late_samples", now->late_samples - then->late_samples);
	profile_add_loss(profile, "truncated_stacks",
			 now->truncated_stacks - then->truncated_stacks);
	profile_add_loss(profile, "unnamed_frames", now->unnamed_frames - then->unnamed_frames);
	profile_add_loss(profile, "untracked_tasks", f->table.refused);
	uint64_t timeouts = modules_stats(f->modules).timeouts;
	profile_add_loss(profile, "file_timeouts", timeouts - f->timeouts_at_last_cut);
	uint64_t escaped = f->options.pins ? pins_stats(f->options.pins).escaped : 0;
	profile_add_loss(profile, "escaped_files", escaped - f->escaped_at_last_cut);
	if (closing) {
		f->table.refused = 0;
		f->at_last_cut = f->stats;
		f->timeouts_at_last_cut = timeouts;
		f->escaped_at_last_cut = escaped;
	}

	if (f->kernel.problem && !f->options.live) // The agent checks the host, and says so itself.
		profile_add_notice(profile, f->kernel.problem);
}

static struct profile *hand_over(struct folder *f)
{
	calls_hand_over(f);
	add_losses(f, f->profile, true);
	struct profile *profile = f->profile;
	f->profile = f->runtimes.host.profile = profile_create();
	f->stamp++;
	f->event_rows.count = f->latest_samples.count = 0;
	f->truncated_stack = 0;
	f->full = false;
	waits_carry_over(f, profile);
	return profile;
}

static void renew_process(struct folder *f, const struct process *process)
{
	vec_each(mapping, &process->space->mappings) {
		struct source *source = mapping->binding.source;
		if (source->mark == f->stamp || !source->is_file)
			continue;
		source->mark = f->stamp;
		bool wanted = !pins_renew(f->options.pins, &source->claim);
		if (wanted && !source->pin_requested)
			pins_request(
				f->options.pins, &source->claim,
				&(struct witness){ table_living_tid(&f->table, process), 0,
						   mapping->start, mapping->end,
						   folder_unix_time(f, mapping->binding.time) });
		source->pin_requested = wanted;
	}
}

// A process that has slept for days may work for a moment and be gone, with its container.
static void renew_pins(struct folder *f)
{
	if (!f->options.pins || clock_monotonic() < f->next_renewal)
		return;
	f->next_renewal = clock_monotonic() + BETWEEN_RENEWALS;
	map_each(slot, &f->table.processes) {
		const struct process *process = (const struct process *)(uintptr_t)slot->value;
		if (process->space && (!process->threads->exited || process->threads->next))
			renew_process(f, process);
	}
	pins_expire(f->options.pins);
}

static void fold_until(struct folder *f, int64_t end, int64_t wall_offset)
{
	f->wall_offset = f->runtimes.host.wall_offset = wall_offset;
	intake_drain(f, end);
	surroundings_advance(f, end - 1);
	waits_look_ahead(f, end);
	table_expire(&f->table, end);
	samples_add_events(f);
}

// Returns how many samples came late.
static uint64_t set_window(struct profile *profile, int64_t start, int64_t end, int64_t wall_offset)
{
	uint64_t late = 0;
	vec_each(sample, &profile->samples) {
		late += sample->time < start;
		sample->time = MIN(MAX(sample->time, start), end - 1) + wall_offset;
	}
	profile->start = start + wall_offset;
	profile->end = end + wall_offset;
	return late;
}

struct profile *folder_cut(struct folder *f, int64_t start, int64_t end, int64_t wall_offset)
{
	fold_until(f, end, wall_offset);
	waits_add_open(f, end, true);
	f->waits.last_cut = end;
	f->stats.late_samples += set_window(f->profile, start, end, wall_offset);
	renew_pins(f);
	return hand_over(f);
}

struct profile *folder_peek(struct folder *f, int64_t start, int64_t end, int64_t wall_offset)
{
	fold_until(f, end, wall_offset);
	size_t count = f->profile->samples.count;
	waits_add_open(f, end, false);
	struct merge *merge = merge_create(&(struct view){ 0 });
	merge_add(merge, f->profile, &(struct error){ 0 }); // One profile cannot pass its limits.
	f->profile->samples.count = count;
	struct profile *copy = merge_finish(merge);
	copy->kind = PROFILE_COPY;
	profile_add_loss(copy, "late_samples", set_window(copy, start, end, wall_offset));
	add_losses(f, copy, false);
	return copy;
}

struct profile *folder_list_processes(const struct folder *f)
{
	const struct profile *from = f->profile;
	struct profile *to = profile_create();
	for (size_t i = 1; i < from->processes.count; i++) {
		struct profile_process row = from->processes.items[i];
		row.name = profile_string(to, profile_text(from, row.name));
		row.ancestors = profile_string(to, profile_text(from, row.ancestors));
		row.labels = profile_label_with(to, 0, "cgroup",
						profile_label_value(from, row.labels, "cgroup"));
		profile_process(to, row);
	}
	return to;
}

static void set_times(struct profile *profile, int64_t last_wait_end, int64_t offset)
{
	int64_t first = INT64_MAX, last = 0;
	vec_each(sample, &profile->samples) {
		first = sample->time ? MIN(first, sample->time) : first;
		last = MAX(last, sample->time);
	}
	bool timed = last && offset != INT64_MAX && first + offset > 0;
	vec_each(sample, &profile->samples)
		sample->time = timed ? MAX(sample->time, first) + offset : 0;
	profile->start = timed ? first + offset : 0;
	profile->end = timed ? MAX(last + 1, last_wait_end) + offset : 0;
}

static void describe(struct folder *f)
{
	struct profile *profile = f->profile;
	const struct perf_header *header = &f->header;
	char cpus[16] = "";
	if (header->cpus)
		snprintf(cpus, sizeof(cpus), "%u", header->cpus);
	const char *attributes[][2] = { { "kernel", header->kernel_release },
					{ "arch", header->arch },
					{ "cpus", cpus },
					{ "perf", header->perf_version } };
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		profile->attributes = profile_label_with(profile, profile->attributes,
							 attributes[i][0], attributes[i][1]);
	profile->labels = profile_label_with(profile, 0, "host", header->hostname);
	if (!f->same_host && !f->options.symfs &&
	    f->stats.unnamed_frames > f->at_last_cut.unnamed_frames)
		profile_add_notice(profile,
				   "it was recorded on another host. For names, give a copy "
				   "of that host's files to --symfs");
}

struct profile *folder_finish(struct folder *f)
{
	samples_add_events(f);
	if (!f->holding_back)
		waits_advance(f, INT64_MAX);
	waits_add_open(f, f->latest, true);
	set_times(f->profile, f->waits.last_end, round_wall_offset(f));
	describe(f);
	kept_labels_apply(&f->labels, f->profile);
	f->profile->kind = PROFILE_MERGED;
	return hand_over(f);
}
