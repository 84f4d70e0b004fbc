// Each job's share of its GPUs' time and energy.
#include <errno.h>

#include "base/clock.h"
#include "base/units.h"
#include "profile/gpu_state.h"

// A job takes or leaves a GPU.
struct edge {
	int64_t time;
	uint32_t job;
	bool takes;
};

typedef VEC(struct edge) edge_list;

static double seconds(int64_t ns)
{
	return (double)ns / SECOND;
}

static struct gpu_total measure_time(struct gpu_join *join, const struct gpu_readings *gpu,
				     int64_t from, int64_t to)
{
	int64_t read = stretches_cover(gpu->use, from, to, &join->steps);
	struct gpu_total sum = { .held = seconds(read), .unread = seconds(to - from - read) };
	sum.kept = seconds(stretches_cover(&gpu->kept, from, to, &join->steps));
	stretches_each(reading, gpu->power, from, to) {
		struct stretch part = stretch_within(reading, from, to);
		double time =
			seconds(stretches_cover(&gpu->kept, part.start, part.end, &join->steps));
		sum.metered += time;
		sum.energy += time * part.value;
	}
	return sum;
}

static void add_share(struct gpu_total *total, const struct gpu_total *sum, size_t sharers)
{
	total->held += sum->held / (double)sharers;
	total->kept += sum->kept / (double)sharers;
	total->metered += sum->metered / (double)sharers;
	total->energy += sum->energy / (double)sharers;
	total->unread += sum->unread / (double)sharers;
}

static struct gpu_total *total_of(struct gpu_join *join, uint32_t job, uint32_t device)
{
	uint64_t key = gpu_key(job, device);
	if (!map_get(&join->total_places, key)) {
		vec_push(&join->totals, (struct gpu_total){ job, device });
		map_put(&join->total_places, key, join->totals.count);
	}
	return &join->totals.items[map_get(&join->total_places, key) - 1];
}

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;
	return COMPARE(a->time, b->time);
}

static void list_edges(const struct gpu_readings *gpu, struct stretch range, edge_list *edges)
{
	stretch_list held = { 0 };
	for (size_t i = 0; i < gpu->holder_count; i++) {
		uint32_t job = gpu->holders[i].job;
		stretches_each(stretch, &gpu->holders[i].stretches, range.start, range.end)
			vec_push(&held, stretch_within(stretch, range.start, range.end));
		if (i + 1 < gpu->holder_count && gpu->holders[i + 1].job == job)
			continue;
		stretches_unite(&held);
		vec_each(stretch, &held) {
			vec_push(edges, (struct edge){ stretch->start, job, true });
			vec_push(edges, (struct edge){ stretch->end, job, false });
		}
		held.count = 0;
	}
	vec_free(&held);
	vec_sort(edges, compare_edges);
}

void gpu_totals_add(struct gpu_join *join, const struct gpu_readings *gpu, struct stretch range)
{
	join->had_readings |= stretches_cover(gpu->use, range.start, range.end, &join->steps) > 0;
	uint32_t nobody = gpu_job_named(join, join->devices.items[gpu->device].host, GPU_NO_JOB);
	edge_list edges = { 0 };
	list_edges(gpu, range, &edges);
	SCOPED(map_deinit) struct map holding = { 0 };
	int64_t from = range.start;
	for (size_t i = 0; i <= edges.count && !gpu_is_spent(join); i++) {
		int64_t to = i < edges.count ? edges.items[i].time : range.end;
		if (from < to) {
			struct gpu_total sum = measure_time(join, gpu, from, to);
			if (!holding.count)
				add_share(total_of(join, nobody, gpu->device), &sum, 1);
			map_each(slot, &holding)
				add_share(total_of(join, (uint32_t)slot->key, gpu->device), &sum,
					  holding.count);
			join->steps += holding.capacity;
		}
		from = to;
		if (i < edges.count && edges.items[i].takes)
			map_put(&holding, edges.items[i].job, 1);
		else if (i < edges.count)
			map_remove(&holding, edges.items[i].job);
	}
	vec_free(&edges);
}

static void write_total(const struct gpu_join *join, const struct gpu_total *total,
			struct profile *result)
{
	const struct gpu_device *device = &join->devices.items[total->device];
	const struct {
		const char *key;
		uint32_t text;
	} labels[] = { { GPU_JOB_LABEL, join->jobs.items[total->job].name },
		       { "host", device->host },
		       { "pci", device->pci },
		       { "gpu", device->number } };
	uint32_t set = 0;
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
		set = profile_label_with(result, set, labels[i].key,
					 strtab_text(&join->texts, labels[i].text));
	const struct {
		const char *name, *unit;
		double value;
	} figures[] = {
		{ GPU_TOTAL_HELD, "seconds", total->held },
		{ join->view.gpu == VIEW_GPU_IDLE ? GPU_TOTAL_IDLE : GPU_TOTAL_BUSY, "seconds",
		  total->kept },
		{ GPU_TOTAL_METERED, "seconds", total->metered },
		{ GPU_TOTAL_ENERGY, "joules", total->energy },
	};
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		struct profile_series *series =
			profile_series(result, figures[i].name, figures[i].unit, set, false);
		vec_push(&series->points,
			 (struct profile_point){ result->start, figures[i].value });
	}
}

static struct units_text as_text(double time)
{
	return units_duration((int64_t)MIN(time * SECOND + 0.5, 0x1p62));
}

static void explain(const struct gpu_join *join, const struct gpu_total *sum,
		    struct profile *result)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	bool idle = join->view.gpu == VIEW_GPU_IDLE;
	if (sum->held + sum->unread > 0)
		buf_printf(&text, "jobs held GPUs for %s, of which %s was %s (%s %g%%)",
			   as_text(sum->held).text, as_text(sum->kept).text, idle ? "idle" : "busy",
			   idle ? "under" : "at least", view_gpu_threshold(&join->view));
	else
		buf_printf(&text, "no %s was seen to hold a GPU",
			   join->selector ? "job that matches the selector" : "process");
	if (!(sum->held + sum->unread > 0) && result->end - result->start < SECOND)
		buf_puts(&text, "; holders are read every --gpu-interval, so try a longer range");
	if (sum->unread * SECOND >= MILLISECOND)
		buf_printf(&text, "; another %s has no readings, and is left out",
			   as_text(sum->unread).text);
	if (join->coarse)
		buf_puts(&text, "; times were coarsened, so short stretches are blurred");
	size_t others = result->notices.count;
	profile_add_notice(result, buf_text(&text));
	if (result->notices.count == others)
		return;
	// Readers may show only the first few.
	uint32_t own = result->notices.items[others];
	memmove(result->notices.items + 1, result->notices.items, others * sizeof(own));
	result->notices.items[0] = own;
}

bool gpu_join_conclude(const struct gpu_join *join, struct profile *result, struct error *err)
{
	if (!join->had_readings && join->passed_over)
		return error_set(err, ENOENT, "no GPU with readings matches the selector");
	if (!join->had_readings)
		return error_set(err, ENOENT,
				 "there are no readings of gpu_utilization%s; only an agent's "
				 "snapshots of a host with GPUs have them",
				 join->view.since || join->view.until ? " in the time range" : "");
	struct gpu_total sum = { 0 };
	vec_each(total, &join->totals) {
		const struct gpu_job *job = &join->jobs.items[total->job];
		if (job->chosen && total->held > 0)
			write_total(join, total, result);
		if (job->chosen && strcmp(strtab_text(&join->texts, job->name), GPU_NO_JOB) != 0)
			add_share(&sum, total, 1);
	}
	explain(join, &sum, result);
	return true;
}
