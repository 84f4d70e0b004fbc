#include "profile/adopt.h"

#include <errno.h>
#include <xxhash.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/measure.h"
#include "profile/readers.h"
#include "profile/snapshot.h"
#include "profile/view.h"

#define CPU_EVENT "cpu-clock"
#define NANOSECONDS "nanoseconds"
#define USUAL_DURATION (10 * SECOND)
#define EARLIEST (365 * DAY) // Some writers give a time in the wrong unit, which lands in 1970.
#define FINEST_SPREAD (10 * MILLISECOND)
#define MAX_PIECES 4096 // Of one sample.
#define MAX_SPREAD_SAMPLES (256 * KIB)
#define GOLDEN_TURN 0x9e3779b9U // Its multiples, as fractions of 2^32, fall evenly.

static bool is(const char *text, const char *other)
{
	return text && strcmp(text, other) == 0;
}

static bool is_time_type(const char *type)
{
	return is(type, "cpu") || is(type, "wall");
}

static int64_t nanoseconds_in(const char *unit)
{
	return is(unit, NANOSECONDS)	  ? 1
	       : is(unit, "microseconds") ? MICROSECOND
	       : is(unit, "milliseconds") ? MILLISECOND
	       : is(unit, "seconds")	  ? SECOND
					  : 0;
}

static const char *unit_of_type(const char *type)
{
	if (text_ends_with(type, "space") || text_ends_with(type, "bytes"))
		return "bytes";
	return is_time_type(type) || text_ends_with(type, "delay") ? NANOSECONDS : "count";
}

static int64_t sampling_period(const struct profile *profile, const struct adoption *how)
{
	const char *own = profile_label_value(profile, profile->attributes, FOLDED_FREQUENCY);
	int64_t frequency = how->frequency ? how->frequency : own ? strtoll(own, NULL, 10) : 0;
	bool known = frequency > 0 && frequency <= ADOPT_MAX_FREQUENCY;
	return SECOND / (known ? frequency : ADOPT_USUAL_FREQUENCY);
}

// Returns what its weights must be multiplied by.
static int64_t adopt_event(struct profile *profile, struct profile_event *event,
			   enum adopt_source source, const struct adoption *how)
{
	const char *name = profile_text(profile, event->name);
	const char *unit = profile_text(profile, event->unit);
	const char *type = how->type ? how->type : source == ADOPT_FOLDED ? "cpu" : NULL;
	int64_t scale = 1;
	if (type && profile->events.count == 1 && is(name, "samples") && is(unit, "count")) {
		name = type;
		unit = unit_of_type(type);
		scale = is_time_type(type) ? sampling_period(profile, how) : 1;
	} else if (is_time_type(name) && nanoseconds_in(unit)) {
		scale = nanoseconds_in(unit);
		unit = NANOSECONDS;
	}
	if (__builtin_mul_overflow(event->period, scale, &event->period))
		event->period = 0;
	if (is(name, "cpu") && is(unit, NANOSECONDS)) {
		name = CPU_EVENT;
		// A merge takes the shortest period, so a wrong one would spoil others' counts.
		if (event->period < SECOND / ADOPT_MAX_FREQUENCY)
			event->period = sampling_period(profile, how);
	}
	bool of_locks = (is(how->family, "mutex") || is(how->family, "block")) &&
			(is(name, "contentions") || is(name, "delay"));
	SCOPED(mem_release) char *full = of_locks ? mem_printf("%s_%s", how->family, name) : NULL;
	event->name = profile_string(profile, full ? full : name);
	event->unit = profile_string(profile, unit);
	return scale;
}

static bool adopt_events(struct profile *profile, enum adopt_source source,
			 const struct adoption *how, struct error *err)
{
	if (source == ADOPT_FOLDED && profile->events.count > 1)
		return error_set(
			err, EBADMSG,
			"every line ends in two numbers, so it is a diff and not a profile");
	if (profile->events.count > ADOPT_MAX_EVENTS)
		return error_set(err, EFBIG, "it has more than the limit of %d sample types",
				 ADOPT_MAX_EVENTS);
	int64_t scales[ADOPT_MAX_EVENTS] = { 0 };
	for (size_t i = 0; i < profile->events.count; i++)
		scales[i] = adopt_event(profile, &profile->events.items[i], source, how);
	long double total = 0;
	vec_each(sample, &profile->samples) {
		const struct profile_event *event = &profile->events.items[sample->event];
		long double size = (long double)sample->weight * (long double)scales[sample->event];
		total += size < 0 ? -size : size;
		if (total >= (long double)READER_MAX_TOTAL)
			return error_set(err, EBADMSG, "its values add up to more than 2^62");
		// It would be taken off the CPU time of others.
		if (size < 0 && is(profile_text(profile, event->name), CPU_EVENT))
			return error_set(
				err, EBADMSG,
				"it has negative CPU time, so it is a diff and not a profile");
		sample->weight *= scales[sample->event];
		if (source == ADOPT_FOLDED && event->period == 1 &&
		    !is(profile_text(profile, event->unit), "count"))
			sample->count = 1;
	}
	return true;
}

static bool names_process(const struct adoption *how)
{
	vec_each(label, &how->labels)
		if (is(label->key, "process") && *label->value)
			return true;
	return false;
}

static void adopt_frames(struct profile *profile, enum adopt_source source,
			 const struct adoption *how)
{
	// The first frame of folded text is then a function: see grouping.h.
	bool rootless = source == ADOPT_FOLDED && names_process(how);
	vec_each(frame, &profile->frames) {
		const struct profile_function *function =
			&profile->functions.items[frame->function];
		const char *name = profile_text(profile, function->name);
		if (rootless && frame->kind == FRAME_MARKER && !is(name, "[truncated]"))
			frame->kind = FRAME_NATIVE;
		if (frame->kind == FRAME_NATIVE && !text_ends_with(name, ")") &&
		    text_ends_with(profile_text(profile, function->file), ".py"))
			frame->kind = FRAME_PYTHON;
	}
}

static bool is_spread(const struct profile *profile, uint32_t event)
{
	const struct profile_event *row = &profile->events.items[event];
	return is(profile_text(profile, row->unit), NANOSECONDS) &&
	       !is(profile_text(profile, row->name), WAIT_EVENT);
}

struct window {
	int64_t start, duration; // The start is 0 if nobody knows it.
};

static struct window window_of(const struct profile *profile, const struct adoption *how)
{
	struct window w = { profile->start, profile->end - profile->start };
	if (w.start < EARLIEST)
		w.start = 0;
	if (how->usual_start && (!w.start || (!w.duration && how->usual_duration)))
		w.start = how->usual_start;
	w.start = how->start ? how->start : w.start;
	w.duration = how->duration ? how->duration : w.duration ? w.duration : how->usual_duration;
	// Anything but sampled time is of one moment, unless it says otherwise.
	vec_each(event, &profile->events) {
		const char *name = profile_text(profile, event->name);
		if (!w.duration && (is(name, CPU_EVENT) || is_time_type(name)))
			w.duration = USUAL_DURATION;
	}
	w.duration = MAX(w.duration, MILLISECOND);
	if (!w.start && how->arrival_counts)
		w.start = how->now - w.duration;
	return w;
}

// The store groups snapshots by their own label.
static void find_host(struct profile *profile)
{
	const char *host = NULL;
	vec_each(sample, &profile->samples) {
		const char *own = selector_sample_label(profile, sample->thread, sample->labels,
							"host", (char[16]){ 0 });
		if (!own || (host && own != host))
			return;
		host = own;
	}
	if (host)
		profile->labels = profile_label_with(profile, profile->labels, "host", host);
}

static void set_id(struct profile *profile, const struct buf *bytes)
{
	XXH128_canonical_t hash;
	XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes->data, bytes->size));
	memcpy(profile->id, hash.digest, sizeof(profile->id));
}

void adopt_name(struct profile *snapshot, const char *name)
{
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	buf_append(&bytes, snapshot->id, sizeof(snapshot->id));
	buf_puts(&bytes, name);
	set_id(snapshot, &bytes);
	snapshot->name = profile_string(snapshot, name);
	snapshot->kind = snapshot->kind == PROFILE_REGULAR ? PROFILE_COPY : snapshot->kind;
}

static bool derive_id(struct profile *profile, const struct adoption *how, struct error *err)
{
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	memset(profile->id, 0, sizeof(profile->id));
	if (!snapshot_encode(profile, &bytes, err))
		return false;
	// A label that is not kept, such as an SDK's __session_id__, still tells senders apart.
	vec_each(label, &how->labels)
		if (text_starts_with(label->key, "__"))
			buf_printf(&bytes, "%s=%s\n", label->key, label->value);
	set_id(profile, &bytes);
	return true;
}

static uint64_t pieces_of(const struct profile *profile, const struct profile_sample *sample,
			  uint64_t most)
{
	return is_spread(profile, sample->event) ? MIN(MAX(sample->count, 1), most) : 0;
}

static uint64_t most_pieces(const struct profile *profile, int64_t length)
{
	uint64_t most = (uint64_t)MIN(MAX(length / FINEST_SPREAD, 1), MAX_PIECES);
	for (; most > 1; most /= 2) {
		uint64_t total = 0;
		vec_each(sample, &profile->samples)
			total += pieces_of(profile, sample, most);
		if (total <= MAX_SPREAD_SAMPLES)
			break;
	}
	return most;
}

// Nothing says when in the window a sample was taken. All at its start, they would show as a spike
// of many cores, and then as idleness.
static void spread(struct profile *profile, int64_t length)
{
	uint64_t most = most_pieces(profile, length);
	for (size_t i = 0, count = profile->samples.count; i < count; i++) {
		struct profile_sample rest = profile->samples.items[i];
		uint64_t pieces = pieces_of(profile, &rest, most);
		uint32_t phase = (uint32_t)i * GOLDEN_TURN;
		for (uint64_t left = pieces; left; left--) {
			struct profile_sample piece = rest;
			__uint128_t place = ((__uint128_t)(pieces - left) << 32) + phase;
			piece.time += (int64_t)(place * (uint64_t)length / pieces >> 32);
			if (left == 1) {
				profile->samples.items[i] = piece;
				break;
			}
			piece.count = rest.count / left;
			piece.weight =
				(int64_t)((__int128_t)rest.weight * piece.count / rest.count);
			rest.count -= piece.count;
			rest.weight -= piece.weight;
			vec_push(&profile->samples, piece);
		}
	}
}

// A query shows the first event that has samples, which should be CPU time wherever there is any.
static void put_cpu_first(struct profile *profile)
{
	uint32_t cpu = profile_event(profile, CPU_EVENT, NANOSECONDS, 0);
	struct profile_event row = profile->events.items[cpu];
	memmove(profile->events.items + 1, profile->events.items, cpu * sizeof(row));
	profile->events.items[0] = row;
	vec_each(sample, &profile->samples)
		sample->event = sample->event == cpu ? 0 : sample->event + (sample->event < cpu);
}

static void place(struct profile *profile, struct window window)
{
	profile->start = window.start;
	profile->end = window.start + window.duration;
	vec_each(sample, &profile->samples)
		sample->time = window.start;
}

struct profile *adopt_profile(struct profile *from, enum adopt_source source,
			      const struct adoption *how, struct error *err)
{
	bool timed = source == ADOPT_TIMED;
	if (how->labels.count > ADOPT_MAX_LABELS) {
		error_format(err, EFBIG, "it is given more than the limit of %d labels",
			     ADOPT_MAX_LABELS);
		return NULL;
	}
	if (!timed && !adopt_events(from, source, how, err))
		return NULL;
	struct window window = window_of(from, how);
	if (window.duration > ADOPT_MAX_DURATION || window.start < 0 ||
	    window.start >= READER_MAX_TOTAL - ADOPT_MAX_DURATION) {
		error_format(err, EBADMSG,
			     "it starts at %s and lasts %s; the limit is %s, between 1970 and 2115",
			     units_time(window.start).text, units_duration(window.duration).text,
			     units_duration(ADOPT_MAX_DURATION).text);
		return NULL;
	}
	if (!timed) {
		adopt_frames(from, source, how);
		place(from, window);
	}
	adopt_labels(from, how, source);

	// The copy has only the rows that are still used, each once.
	SCOPED(profile_release)
	struct profile *copy = view_apply(&(struct view){ .drop_times = !timed }, from, err);
	if (!copy)
		return NULL;
	copy->kind = PROFILE_REGULAR;
	copy->labels = profile_label_with(copy, 0, "host",
					  profile_label_value(from, from->labels, "host"));
	find_host(copy);
	if (!timed) {
		put_cpu_first(copy);
		place(copy, window);
		copy->attributes = profile_label_with(copy, 0, PROFILE_TIME_STEP,
						      units_duration(window.duration).text);
	}
	if (!derive_id(copy, how, err))
		return NULL;
	if (!timed) {
		window.start = window.start ? window.start : how->now - window.duration;
		place(copy, window);
		spread(copy, MIN(window.duration, MAX(how->now - window.start, 0)));
	}
	struct profile *result = copy;
	copy = NULL;
	return result;
}
