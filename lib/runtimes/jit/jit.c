// Names generated code from the perf maps and jitdumps that its runtimes write. See docs/jit.md.
#include "runtimes/jit/consult.h"
#include "runtimes/jit/scout.h"

#define LIVE_LABEL_BYTES (4 * MIB)
#define OFFLINE_LABEL_BYTES (256 * MIB)

struct jit {
	struct runtime_host *host;
	struct subjects subjects;
	struct labels labels;
	struct replay replay;
};

// They name no process, as it may be one that the user has excluded.
static const char *const notices[JIT_PROBLEMS] = {
	[JIT_NODE_WITHOUT_FILE] =
		"a Node process has JavaScript frames without names. Start it with "
		"--perf-basic-prof --interpreted-frames-native-stack, which "
		"NODE_OPTIONS takes too",
	[JIT_DOTNET_WITHOUT_FILE] = "a .NET process has frames without names. Start it with "
				    "DOTNET_PerfMapEnabled=1 in its environment",
	[JIT_NOT_A_FILE] =
		"a perf map or jitdump was passed over, as it is a link or not a regular "
		"file",
	[JIT_OTHER_OWNER] =
		"a perf map or jitdump was passed over, as it belongs to neither root nor "
		"its process's user",
	[JIT_OWNER_UNKNOWN] =
		"a perf map or jitdump was passed over, as it is another user's and its "
		"process has ended. If you trust it, give --symfs /",
	[JIT_STALE] =
		"a perf map or jitdump was passed over, as its times show it to be from another "
		"process with the same pid",
	[JIT_UNREADABLE] = "a perf map or jitdump could not be read",
	[JIT_DAMAGED] = "a jitdump was passed over, as it is damaged or of an unknown version",
	[JIT_TOO_LARGE] = "a perf map or jitdump is too large or grows too fast to be used in full",
	[JIT_UNTIMED] =
		"code in a jitdump was replaced, and as the recording has another clock, the "
		"newest name was taken. Record with `perf record -k mono`",
};

static void *create(struct runtime_host *host, void *scout)
{
	struct jit *jit = mem_zeroed(1, sizeof(*jit));
	jit->host = host;
	subjects_init(&jit->subjects, host, scout);
	labels_init(&jit->labels);
	return jit;
}

static void destroy(void *state)
{
	struct jit *jit = state;
	subjects_deinit(&jit->subjects);
	labels_deinit(&jit->labels);
	replay_deinit(&jit->replay);
	free(jit);
}

static size_t bytes(const void *state)
{
	const struct jit *jit = state;
	return subjects_bytes(&jit->subjects) + sites_bytes(&jit->labels.sites) +
	       replay_bytes(&jit->replay);
}

static void begin_round(void *state)
{
	struct jit *jit = state;
	subjects_begin_round(&jit->subjects);
	if (!jit->subjects.by_pid.count)
		sites_clear(&jit->labels.sites);
	if (jit->subjects.holds)
		profile_add_loss(jit->host->profile, "escaped_files",
				 holds_begin_round(jit->subjects.holds));
}

static void take_note(void *state, struct cursor note)
{
	replay_take(&((struct jit *)state)->replay, note);
}

static struct sight look_up(struct jit *jit, const struct question *question)
{
	struct runtime_host *host = jit->host;
	const struct runtime_sample *sample = question->sample;
	if (host->replaying)
		return replay_find(&jit->replay, &jit->labels, sample, question->address);
	if (!host->same_host && !host->symfs)
		return (struct sight){ 0 };
	struct subject *subject = subjects_find(&jit->subjects, sample);
	struct sight sight = consult_files(host, subject, &jit->labels, question);
	if (host->keeps_notes)
		notes_write(host, &subject->noted, &jit->labels, sample, question->address, sight);
	return sight;
}

static struct sight look_up_name(struct jit *jit, const struct runtime_sample *sample,
				 uint64_t address)
{
	return look_up(jit, &(struct question){ sample, address });
}

static enum unwind_advice step(void *state, const struct runtime_sample *sample,
			       __attribute__((unused)) size_t index, struct frame *frame,
			       const struct machine *machine)
{
	struct question question = { sample, frame->pc - !frame->interrupted, machine,
				     !frame->interrupted };
	const struct label *label = look_up(state, &question).label;
	return label && label->way ? steps_take(label->way, sample->process, frame, machine)
				   : UNWIND_NO_ADVICE;
}

// V8 maps its built-in functions a second time, near its other code, but describes only the first.
static const struct label *look_up_builtin(struct jit *jit, const struct runtime_sample *sample,
					   uint64_t address)
{
	const struct label *label = look_up_name(jit, sample, address).label;
	const struct space *space = sample->process->space;
	const struct mapping *own = space_find(space, address);
	uint64_t offset = address - own->start + own->offset;
	vec_each(other, &space->mappings)
		if (!label && other != own && other->binding.source == own->binding.source &&
		    offset - other->offset < other->end - other->start)
			label = look_up_name(jit, sample, other->start + offset - other->offset)
					.label;
	return label;
}

static void report_losses(struct jit *jit)
{
	struct reading *reading = &jit->subjects.reading;
	if (!reading->damaged && !reading->dropped && !reading->pages.timeouts)
		return;
	profile_add_loss(jit->host->profile, "damaged_jit_entries", reading->damaged);
	profile_add_loss(jit->host->profile, "dropped_jit_entries", reading->dropped);
	profile_add_loss(jit->host->profile, "file_timeouts", reading->pages.timeouts);
	reading->damaged = reading->dropped = reading->pages.timeouts = 0;
}

static bool lacks_name(const struct resolved *frame)
{
	return frame->site && !frame->site->frames[0].name;
}

static void give_label(struct jit *jit, struct resolved *frame, const struct label *label)
{
	if (!label)
		return;
	frame->sites = &jit->labels.sites;
	frame->site = label->site;
	frame->kind = frame->foreign ? label->kind : frame->kind;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct runtime_stack *stack)
{
	struct jit *jit = state;
	if (sites_bytes(&jit->labels.sites) >
	    (jit->host->live ? LIVE_LABEL_BYTES : OFFLINE_LABEL_BYTES))
		sites_clear(&jit->labels.sites);
	bool in_v8 = false;
	enum jit_problem told = JIT_FINE;
	for (size_t i = 0; i < stack->count; i++) {
		struct resolved *frame = &stack->frames[i];
		if (!frame->foreign || !lacks_name(frame))
			continue;
		struct sight sight = look_up_name(jit, sample, stack->addresses[i]);
		give_label(jit, frame, sight.label);
		in_v8 |= sight.label && sight.label->from_v8;
		if (sight.problem && sight.problem != told)
			profile_add_notice(jit->host->profile, notices[told = sight.problem]);
	}
	for (size_t i = 0; in_v8 && i < stack->count; i++) {
		struct resolved *frame = &stack->frames[i];
		if (!frame->foreign && lacks_name(frame))
			give_label(jit, frame, look_up_builtin(jit, sample, stack->addresses[i]));
	}
	report_losses(jit);
}

const struct runtime_ops jit_ops = {
	.create = create,
	.destroy = destroy,
	.begin_round = begin_round,
	.bytes = bytes,
	.take_note = take_note,
	.step = step,
	.rewrite = rewrite,
	.scout_create = jit_scout_create,
	.scout_destroy = jit_scout_destroy,
	.scout_mapped = jit_scout_mapped,
	.scout_rescan = jit_scout_rescan,
};
