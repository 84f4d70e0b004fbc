#include "profile/gpu_join.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/gpu_state.h"
#include "profile/merge_state.h"

#define POINTS_CARRIED 4 // From one of a host's snapshots to the next.
#define CARRIED_PERIODS 3
#define LONE_POINT_LASTS (2 * MINUTE) // So long it waits for a second, which tells the period.

static const struct {
	const char *name;
	int64_t usual_period;
} kinds[] = {
	[GPU_TRACK_USE] = { "gpu_utilization", 100 * MILLISECOND },
	[GPU_TRACK_POWER] = { "gpu_power", SECOND },
	[GPU_TRACK_HOLDER] = { "gpu_process_memory", SECOND },
};

struct gpu_join *gpu_join_create(const struct view *view)
{
	struct gpu_join *join = mem_zeroed(1, sizeof(*join));
	join->view = *view;
	gpu_text(join, "");
	SCOPED(mem_release)
	char *rest = selector_text_without(view->selector,
					   (const char *const[]){ GPU_DEVICE_KEYS, NULL });
	// Its terms have been parsed once.
	join->selector = rest ? selector_create(rest, &(struct error){ 0 }) : NULL;
	return join;
}

static void track_deinit(struct gpu_join *join, struct gpu_track *track)
{
	vec_free(&track->points);
	vec_free(&track->stretches);
	join->tracks--;
}

static void forget_tracks(struct gpu_join *join, struct gpu_host *host)
{
	vec_each(track, &host->tracks)
		track_deinit(join, track);
	vec_free(&host->tracks);
}

void gpu_join_destroy(struct gpu_join *join)
{
	if (!join)
		return;
	gpu_members_clear(join);
	vec_each(host, &join->hosts)
		forget_tracks(join, host);
	selector_destroy(join->selector);
	strtab_deinit(&join->texts);
	vec_free(&join->hosts);
	vec_free(&join->devices);
	vec_free(&join->jobs);
	vec_free(&join->totals);
	vec_free(&join->present);
	map_deinit(&join->host_places);
	map_deinit(&join->device_places);
	map_deinit(&join->job_places);
	map_deinit(&join->total_places);
	free(join);
}

size_t gpu_join_bytes(const struct gpu_join *join)
{
	return strtab_bytes(&join->texts) + vec_bytes(&join->jobs) + vec_bytes(&join->totals) +
	       map_bytes(&join->job_places) + map_bytes(&join->total_places) +
	       join->tracks *
		       (sizeof(struct gpu_track) + POINTS_CARRIED * sizeof(struct profile_point));
}

const struct selector *gpu_join_selector(const struct gpu_join *join)
{
	return join->selector;
}

// A series, as a selector sees it.
struct subject {
	const struct profile *profile;
	uint32_t labels;
	const char *job;
};

static const char *look_up(void *context, const char *key)
{
	const struct subject *s = context;
	if (strcmp(key, GPU_JOB_LABEL) == 0)
		return s->job;
	const char *value = profile_label_value(s->profile, s->labels, key);
	return value ? value : profile_label_value(s->profile, s->profile->labels, key);
}

static const char *look_up_device(void *context, const char *key)
{
	static const char *const keys[] = { "host", GPU_DEVICE_KEYS };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (strcmp(key, keys[i]) == 0)
			return look_up(context, key);
	return NULL;
}

// Without a job, it asks only whether the series is of a chosen GPU.
static bool selects(struct gpu_join *join, uint32_t labels, const char *job)
{
	enum selector_verdict verdict =
		selector_test(join->view.selector, job ? look_up : look_up_device,
			      &(struct subject){ join->from, labels, job }, !job);
	join->too_costly |= verdict == SELECTOR_TOO_COSTLY;
	return verdict == SELECTOR_YES;
}

static struct gpu_host *visit_host(struct gpu_join *join, uint32_t name)
{
	if (!map_get(&join->host_places, name)) {
		vec_push(&join->hosts, (struct gpu_host){ name });
		map_put(&join->host_places, name, join->hosts.count);
	}
	struct gpu_host *host = &join->hosts.items[map_get(&join->host_places, name) - 1];
	if (host->round != join->round && join->from->start <= host->start)
		forget_tracks(join, host); // Its profiles have come out of order.
	host->round = join->round;
	host->start = join->from->start;
	return host;
}

static uint32_t device_of(struct gpu_join *join, uint32_t host, uint32_t labels)
{
	struct gpu_device device = {
		host, gpu_text(join, profile_label_value(join->from, labels, "pci")),
		gpu_text(join, profile_label_value(join->from, labels, "gpu"))
	};
	uint64_t key = gpu_key(host, device.pci ? device.pci : device.number);
	if (!map_get(&join->device_places, key)) {
		vec_push(&join->devices, device);
		map_put(&join->device_places, key, join->devices.count);
	}
	return (uint32_t)map_get(&join->device_places, key) - 1;
}

uint32_t gpu_job_named(struct gpu_join *join, uint32_t host, const char *name)
{
	struct gpu_job job = { host, gpu_text(join, name) };
	uint64_t key = gpu_key(host, job.name);
	if (!map_get(&join->job_places, key)) {
		vec_push(&join->jobs, job);
		map_put(&join->job_places, key, join->jobs.count);
	}
	return (uint32_t)map_get(&join->job_places, key) - 1;
}

static char *name_job(const struct gpu_join *join, uint32_t labels, uint32_t pod)
{
	const char *space = profile_label_value(join->from, labels, "namespace");
	const char *name = profile_label_value(join->from, labels, "pod");
	if (space && name)
		return mem_printf("%.256s/%.256s", space, name);
	if (pod)
		return mem_printf("pod %s", strtab_text(&join->texts, pod));
	const char *cgroup = profile_label_value(join->from, labels, "cgroup");
	name = profile_label_value(join->from, labels, "process");
	name = name ? name : "[unknown]";
	return cgroup && strcmp(cgroup, "/") != 0 ? mem_printf("%s in %s", name, cgroup)
						  : mem_string(name);
}

static void add_series(struct gpu_join *join, const struct profile_series *series,
		       enum gpu_track_kind kind)
{
	if (!selects(join, series->labels, NULL)) {
		join->passed_over = true;
		return;
	}
	uint32_t host = gpu_host_of(join, series->labels);
	struct gpu_track track = { device_of(join, host, series->labels), kind };
	SCOPED(mem_release) char *name = NULL;
	if (kind == GPU_TRACK_HOLDER) {
		const char *pid = profile_label_value(join->from, series->labels, "pid");
		track.pid = pid ? (int32_t)strtol(pid, NULL, 10) : 0;
		if (track.pid <= 0)
			return;
		track.pod = gpu_pod_of(join, series->labels);
		name = name_job(join, series->labels, track.pod);
	}
	track.job = gpu_job_named(join, host, name ? name : GPU_NO_JOB);
	if (selects(join, series->labels, name ? name : GPU_NO_JOB))
		gpu_join_choose(join, track.job);
	vec_each(point, &series->points)
		if (isfinite(point->value))
			vec_push(&track.points, *point);
	struct gpu_host *owner = visit_host(join, host);
	vec_push(&owner->tracks, track);
	join->tracks++;
}

static int compare_tracks(const void *left, const void *right)
{
	const struct gpu_track *a = left, *b = right;
	if (a->device != b->device)
		return COMPARE(a->device, b->device);
	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	return a->job != b->job ? COMPARE(a->job, b->job) : COMPARE(a->pid, b->pid);
}

static int compare_points(const void *left, const void *right)
{
	const struct profile_point *a = left, *b = right;
	return COMPARE(a->time, b->time);
}

// Makes one track of a series' new points and those that were carried over.
static void spread_tracks(struct gpu_join *join, struct gpu_host *host)
{
	vec_sort(&host->tracks, compare_tracks);
	size_t kept = 0;
	vec_each(track, &host->tracks) {
		struct gpu_track *last = kept ? &host->tracks.items[kept - 1] : NULL;
		if (!last || compare_tracks(last, track) != 0) {
			host->tracks.items[kept++] = *track;
			continue;
		}
		vec_each(point, &track->points)
			vec_push(&last->points, *point);
		track_deinit(join, track);
	}
	host->tracks.count = kept;
	vec_each(track, &host->tracks) {
		vec_sort(&track->points, compare_points);
		track->period = readings_period(track->points.items, track->points.count,
						kinds[track->kind].usual_period);
		readings_spread(track->points.items, track->points.count, track->period,
				(struct stretch){ join->from->start, join->from->end },
				&track->stretches);
		if (track->stretches.count)
			vec_push(&join->present, track->job);
	}
}

static void carry_tracks(struct gpu_join *join, struct gpu_host *host)
{
	size_t kept = 0;
	vec_each(track, &host->tracks) {
		size_t count = track->points.count, left = MIN(count, POINTS_CARRIED);
		int64_t lasts = count > 1 ? CARRIED_PERIODS * track->period : LONE_POINT_LASTS;
		if (!count || track->points.items[count - 1].time + lasts < join->from->end) {
			track_deinit(join, track);
			continue;
		}
		vec_remove(&track->points, 0, count - left);
		track->points.items =
			mem_resize(track->points.items, left, sizeof(*track->points.items));
		track->points.capacity = left;
		vec_free(&track->stretches);
		host->tracks.items[kept++] = *track;
	}
	host->tracks.count = kept;
}

static void judge_readings(struct gpu_join *join, struct gpu_readings *gpu)
{
	struct gpu_device *device = &join->devices.items[gpu->device];
	if (device->turned && device->turned < join->from->start)
		vec_push(&gpu->turns, (struct stretch){ device->turned, device->turned + 1 });
	vec_each(reading, gpu->use) {
		bool idle = reading->value < view_gpu_threshold(&join->view);
		bool kept = idle == (join->view.gpu == VIEW_GPU_IDLE);
		if (kept) {
			vec_push(&gpu->kept, *reading);
		} else if (device->kept) {
			device->turned = reading->start;
			vec_push(&gpu->turns,
				 (struct stretch){ reading->start, reading->start + 1 });
		}
		device->kept = kept;
	}
	stretches_unite(&gpu->kept);
}

// The tracks are all those of one GPU.
static void add_device(struct gpu_join *join, const struct gpu_track *track,
		       const struct gpu_track *end)
{
	static const stretch_list none;
	struct gpu_readings gpu = { track->device, &none, &none };
	if (track->kind == GPU_TRACK_USE)
		gpu.use = &track++->stretches;
	if (track < end && track->kind == GPU_TRACK_POWER)
		gpu.power = &track++->stretches;
	gpu.holders = track;
	gpu.holder_count = (size_t)(end - track);
	judge_readings(join, &gpu);
	gpu_members_add(join, &gpu);
	struct stretch range = { join->from->start, join->from->end };
	if (range.start < range.end && view_cut(&join->view, &range.start, &range.end))
		gpu_totals_add(join, &gpu, range);
	vec_free(&gpu.kept);
	vec_free(&gpu.turns);
}

static void add_host(struct gpu_join *join, struct gpu_host *host)
{
	spread_tracks(join, host);
	const struct gpu_track *tracks = host->tracks.items;
	for (size_t first = 0, end; first < host->tracks.count; first = end) {
		for (end = first;
		     end < host->tracks.count && tracks[end].device == tracks[first].device;)
			end++;
		add_device(join, tracks + first, tracks + end);
	}
	carry_tracks(join, host);
}

static bool is_coarse(const struct profile *profile)
{
	const char *text = profile_label_value(profile, profile->attributes, PROFILE_TIME_STEP);
	int64_t step;
	return text && units_parse_duration(text, &step, &(struct error){ 0 }) &&
	       step > kinds[GPU_TRACK_USE].usual_period;
}

bool gpu_join_begin(struct gpu_join *join, const struct profile *from, struct error *err)
{
	gpu_members_clear(join);
	join->from = from;
	join->round++;
	join->steps = join->present.count = 0;
	join->coarse |= is_coarse(from);
	uint32_t own = gpu_host_of(join, 0);
	if (map_get(&join->host_places, own))
		visit_host(join, own);
	vec_each(series, &from->series)
		for (enum gpu_track_kind kind = 0; kind < ARRAY_SIZE(kinds); kind++)
			if (!join->too_costly &&
			    strcmp(profile_text(from, series->name), kinds[kind].name) == 0)
				add_series(join, series, kind);
	vec_each(host, &join->hosts)
		if (host->round == join->round)
			add_host(join, host);
	gpu_members_settle(join);
	return join->too_costly ? selector_too_costly(err) : gpu_join_spend(join, 0, err);
}

bool gpu_join_keeps_series(struct gpu_join *join, const struct profile_series *series)
{
	return !text_starts_with(profile_text(join->from, series->name), GPU_TOTAL_PREFIX) &&
	       !join->too_costly && selects(join, series->labels, NULL);
}

bool gpu_join_has_chosen_job(const struct gpu_join *join)
{
	vec_each(job, &join->present)
		if (join->jobs.items[*job].chosen)
			return true;
	return false;
}

bool gpu_join_spend(struct gpu_join *join, size_t steps, struct error *err)
{
	join->steps += steps;
	return !gpu_is_spent(join) ||
	       error_set(err, EFBIG,
			 "there are too many processes, or the GPUs' readings cut the samples into "
			 "too many parts; ask for a shorter range or a narrower selector");
}

void gpu_join_choose(struct gpu_join *join, uint32_t job)
{
	join->jobs.items[job].chosen = true;
}
