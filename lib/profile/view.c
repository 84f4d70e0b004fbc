#include "profile/view.h"

#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/function_match.h"
#include "profile/meanwhile.h"
#include "profile/merge_state.h"
#include "profile/output.h"

bool view_set_min_wait(struct view *view, const char *text, struct error *err)
{
	return !text || units_parse_duration(text, &view->min_wait, err);
}

bool view_set_while_waiting_in(struct view *view, const char *text, struct error *err)
{
	if (!text)
		return true;
	view->while_waiting_in = text;
	size_t size = strlen(text);
	return (size && size <= FUNCTION_MATCH_MAX_BYTES && text_is_clean(text, size)) ||
	       error_set(err, EINVAL, "give a function's name, in at most %d bytes of plain text",
			 FUNCTION_MATCH_MAX_BYTES);
}

bool view_set_gpu(struct view *view, const char *text, struct error *err)
{
	if (!text)
		return true;
	bool idle = strcmp(text, "idle") == 0;
	view->gpu = idle ? VIEW_GPU_IDLE : VIEW_GPU_BUSY;
	return idle || strcmp(text, "busy") == 0 ||
	       error_set(err, EINVAL, "\"%.64s\" is neither idle nor busy", text);
}

bool view_set_gpu_threshold(struct view *view, const char *text, struct error *err)
{
	if (!text)
		return true;
	SCOPED(mem_release) char *number = mem_string(text);
	if (text_ends_with(number, "%"))
		number[strlen(number) - 1] = 0;
	return (units_parse_real(number, &view->gpu_threshold, err) && view->gpu_threshold > 0 &&
		view->gpu_threshold <= 100) ||
	       error_set(err, EINVAL, "\"%.64s\" is not a percentage above 0 and at most 100",
			 text);
}

bool view_check_gpu(const struct view *view, const char *gpu, struct error *err)
{
	return view->gpu || !(view->gpu_threshold > 0) ||
	       error_set(err, EINVAL, "a threshold needs %s, which is idle or busy", gpu);
}

const char *view_usual_event(const struct view *view)
{
	return view->while_waiting_in ? OUTPUT_ON_AND_OFF_CPU : view->min_wait ? WAIT_EVENT : NULL;
}

char *view_wide_selector(const struct view *view)
{
	return selector_text_without(view->selector,
				     view->gpu ? merge_job_keys : merge_waiter_keys);
}

struct merge *merge_create(const struct view *view)
{
	struct merge *merge = mem_zeroed(1, sizeof(*merge));
	merge->asked = *view;
	if (view->gpu) {
		merge->join = gpu_join_create(view);
		merge->asked.selector = gpu_join_selector(merge->join);
	}
	merge->view = merge->asked;
	if (view->while_waiting_in) {
		merge->view = (struct view){ view->since, view->until, merge->asked.selector,
					     .drop_series = view->drop_series };
		merge->ignored = merge_waiter_keys;
	}
	merge->profile = profile_create();
	merge->profile->kind = PROFILE_MERGED;
	return merge;
}

void merge_destroy(struct merge *merge)
{
	if (!merge)
		return;
	profile_destroy(merge->profile);
	vec_free(&merge->keys);
	intern_index_deinit(&merge->index);
	vec_free(&merge->pieces);
	gpu_join_destroy(merge->join);
	free(merge);
}

static void add_events(struct pass *pass, uint32_t *ids)
{
	struct profile *to = pass->merge->profile;
	const char *wanted = pass->merge->view.event;
	vec_each(event, &pass->from->events) {
		const char *name = profile_text(pass->from, event->name);
		uint32_t id = MERGE_DROPPED;
		if (!wanted || strcmp(wanted, name) == 0)
			id = profile_event(to, name, profile_text(pass->from, event->unit), 0);
		*ids++ = id;
	}
}

// `known` is how many there were before this pass.
static bool check_events(struct pass *pass, size_t known, struct error *err)
{
	struct profile *to = pass->merge->profile;
	if (pass->merge->view.selector && !pass->kept_samples && to->events.count > VIEW_FEW_EVENTS)
		to->events.count = known;
	return to->events.count <= PROFILE_MAX_EVENTS ||
	       error_set(err, EFBIG, "more than the limit of %d events", PROFILE_MAX_EVENTS);
}

// A host's GPU has no "process" label, yet belongs beside that process's samples. So where samples
// were kept, terms about labels that a series lacks do not count against it.
static void add_series(struct pass *pass)
{
	const struct profile *from = pass->from;
	struct gpu_join *join = pass->merge->join;
	bool beside = pass->kept_samples || (join && gpu_join_has_chosen_job(join));
	vec_each(series, &from->series) {
		if (!pass_selects(pass, series->labels, beside) ||
		    (join && !gpu_join_keeps_series(join, series)))
			continue;
		struct profile_series *copy = NULL;
		vec_each(point, &series->points) {
			if (!view_holds(&pass->merge->view, point->time))
				continue;
			if (!copy)
				copy = profile_series(
					pass->merge->profile, profile_text(from, series->name),
					profile_text(from, series->unit),
					copier_inherited_labels(&pass->copier, series->labels),
					series->cumulative);
			vec_push(&copy->points, *point);
		}
	}
}

static void add_spans(struct pass *pass, const profile_span_list *from, profile_span_list *to)
{
	vec_each(span, from) {
		struct profile_span copy = *span;
		if (!view_cut(&pass->merge->view, &copy.start, &copy.end) ||
		    !pass_selects(pass, span->labels, true))
			continue;
		copy.name = copier_string(&pass->copier, span->name);
		copy.labels = copier_inherited_labels(&pass->copier, span->labels);
		vec_push(to, copy);
	}
}

// The labels of `kept`, in the result, that `set` of the source has too.
static uint32_t common_labels(struct pass *pass, uint32_t kept, uint32_t set)
{
	if (!pass->merge->sources)
		return copier_label_set(&pass->copier, set);
	struct profile *to = pass->merge->profile;
	struct profile_label common[PROFILE_MAX_LABELS];
	size_t count, used = 0;
	const struct profile_label *labels = profile_labels(to, kept, &count);
	for (size_t i = 0; i < count; i++) {
		const char *value =
			profile_label_value(pass->from, set, profile_text(to, labels[i].key));
		if (value && strcmp(value, profile_text(to, labels[i].value)) == 0)
			common[used++] = labels[i];
	}
	return profile_label_set(to, common, used);
}

static void add_description(struct pass *pass)
{
	const struct profile *from = pass->from;
	struct profile *to = pass->merge->profile;
	int64_t start = from->start, end = from->end;
	bool meets = view_cut(&pass->merge->view, &start, &end);
	if (!pass->kept_samples && (!meets || !pass_selects(pass, 0, true)))
		return;
	if (meets && end) {
		to->start = to->end ? MIN(to->start, start) : start;
		to->end = MAX(to->end, end);
	}
	to->labels = common_labels(pass, to->labels, from->labels);
	to->attributes = common_labels(pass, to->attributes, from->attributes);
	to->name = pass->merge->sources ? 0 : copier_string(&pass->copier, from->name);
	to->reason = pass->merge->sources ? 0 : copier_string(&pass->copier, from->reason);
	vec_each(loss, &from->losses)
		profile_add_loss(to, profile_text(from, loss->name), loss->count);
	vec_each(notice, &from->notices)
		profile_add_notice(to, profile_text(from, *notice));
	if (from->spans.count > SPAN_LABELS_MAX && from->kind != PROFILE_MERGED)
		profile_add_notice(
			to, "a snapshot has too many spans, so the label `span` is incomplete");
	pass->merge->sources++;
}

bool merge_add_linked(struct merge *merge, const struct profile *from,
		      const struct merge_link *link, struct error *err)
{
	// A profile without times is in no range.
	if (!from->end && (merge->view.since || merge->view.until))
		return true;
	if (merge->join && !gpu_join_begin(merge->join, from, err))
		return false;
	struct pass pass = { merge, from, copier_over(from, merge->profile, merge->view.no_inline),
			     .spans = { from }, .link = link };
	pass.copier.keep = link ? link->keep : NULL;
	if (!link || !link->summed)
		pass.spans = span_labels_over(from);
	SCOPED(mem_release) uint32_t *events = mem_zeroed(from->events.count + 1, sizeof(*events));
	size_t known = merge->profile->events.count;
	add_events(&pass, events);
	bool ok = pass_add_samples(&pass, events, err) && check_events(&pass, known, err);
	if (ok) {
		if (!merge->view.drop_series)
			add_series(&pass);
		add_spans(&pass, &from->spans, &merge->profile->spans);
		add_spans(&pass, &from->gaps, &merge->profile->gaps);
		add_description(&pass);
	}
	copier_deinit(&pass.copier);
	span_labels_deinit(&pass.spans);
	intern_index_deinit(&pass.variant_index);
	vec_free(&pass.variants);
	map_deinit(&pass.variant_labels);
	map_deinit(&pass.verdicts);
	return merge->too_costly ? selector_too_costly(err) : ok;
}

bool merge_add(struct merge *merge, const struct profile *from, struct error *err)
{
	return merge_add_linked(merge, from, NULL, err);
}

struct profile *merge_target(struct merge *merge)
{
	return merge->profile;
}

const struct profile *merge_peek(const struct merge *merge)
{
	return merge->profile;
}

size_t merge_bytes(const struct merge *merge)
{
	return profile_bytes(merge->profile) + vec_bytes(&merge->pieces) +
	       (merge->join ? gpu_join_bytes(merge->join) : 0);
}

bool merge_has_open_waits(struct merge *merge)
{
	merge_settle(merge, false);
	return merge->pieces.count;
}

static int compare_points(const void *a, const void *b)
{
	const struct profile_point *x = a, *y = b;
	return COMPARE(x->time, y->time);
}

struct profile *merge_finish(struct merge *merge)
{
	struct profile *profile = merge->profile;
	merge_settle(merge, true);
	vec_each(sample, &profile->samples)
		if (merge->view.drop_times || !sample->time)
			sample->time = profile->start;
	vec_each(series, &profile->series)
		vec_sort(&series->points, compare_points);
	merge->profile = NULL;
	merge_destroy(merge);
	return profile;
}

struct profile *merge_take(struct merge *merge)
{
	struct merge *full = mem_copy(merge, sizeof(*merge));
	*merge = (struct merge){ full->view, full->asked, full->ignored, full->join,
				 profile_create() };
	merge->profile->kind = PROFILE_MERGED;
	full->join = NULL;
	return merge_finish(full);
}

// Leaves behind the rows that no sample uses.
static struct profile *copy_through(const struct view *view, const struct profile *from)
{
	struct merge *merge = merge_create(&(struct view){ .drop_times = view->drop_times,
							   .event = view->event,
							   .no_inline = view->no_inline });
	merge_add(merge, from, &(struct error){ 0 }); // It has passed the limits once.
	return merge_finish(merge);
}

struct profile *merge_conclude(struct merge *merge, struct error *err)
{
	struct view view = merge->asked;
	merge_settle(merge, true);
	bool ok = !merge->too_costly || selector_too_costly(err);
	struct gpu_join *join = merge->join; // It owns the view's selector.
	merge->join = NULL;
	struct profile *profile = merge_finish(merge);
	ok = ok && (!join || gpu_join_conclude(join, profile, err)) &&
	     (!view.while_waiting_in || meanwhile_apply(profile, &view, err));
	gpu_join_destroy(join);
	if (ok && !view.while_waiting_in)
		return profile;
	struct profile *result = ok ? copy_through(&view, profile) : NULL;
	profile_destroy(profile);
	return result;
}

struct profile *view_apply(const struct view *view, const struct profile *from, struct error *err)
{
	struct merge *merge = merge_create(view);
	if (merge_add(merge, from, err))
		return merge_conclude(merge, err);
	merge_destroy(merge);
	return NULL;
}
