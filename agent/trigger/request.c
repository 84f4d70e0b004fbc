#include "agent/trigger/request.h"

#include <errno.h>

#include "base/text.h"
#include "base/units.h"

#define MAX_LAST (3650 * DAY)
#define MAX_TIME (INT64_MAX / 2)

static bool parse_length(const char *text, int64_t limit, int64_t *ns, struct error *err)
{
	if (!units_parse_duration(text, ns, err))
		return false;
	return (*ns >= MILLISECOND && *ns <= limit) ||
	       error_set(err, EINVAL, "must be from 1ms to %s", units_duration(limit).text);
}

static bool parse_time(const char *text, int64_t now, int64_t *ns, struct error *err)
{
	if (!units_parse_time(text, now, ns, err))
		return false;
	return (*ns > 0 && *ns <= MAX_TIME) ||
	       error_set(err, EINVAL, "must be between the years 1970 and 2115");
}

static bool parse_frequency(const char *text, int64_t *hertz, struct error *err)
{
	return units_parse_integer(text, hertz, err) &&
	       (*hertz > 0 || error_set(err, EINVAL, "must be at least 1"));
}

static bool parse_switch(const char *text, bool *on, struct error *err)
{
	*on = strcmp(text, "true") == 0;
	return *on || strcmp(text, "false") == 0 || error_set(err, EINVAL, "must be true or false");
}

bool trigger_request_set(struct trigger_request *r, const char *key, const char *value, int64_t now,
			 struct error *err)
{
	bool ok = true;
	if (strcmp(key, "last") == 0)
		ok = !*value || parse_length(value, MAX_LAST, &r->last, err);
	else if (strcmp(key, "for") == 0)
		ok = !*value || parse_length(value, TRIGGER_MAX_FORWARD, &r->forward, err);
	else if (strcmp(key, "since") == 0)
		ok = !*value || parse_time(value, now, &r->since, err);
	else if (strcmp(key, "until") == 0)
		ok = !*value || parse_time(value, now, &r->until, err);
	else if (strcmp(key, "frequency") == 0)
		ok = !*value || parse_frequency(value, &r->frequency, err);
	else if (strcmp(key, "off_cpu") == 0)
		ok = !*value || parse_switch(value, &r->off_cpu, err);
	else if (strcmp(key, "select") == 0)
		r->select = *value ? value : NULL;
	else if (strcmp(key, "name") == 0)
		r->name = *value ? value : NULL;
	else if (strcmp(key, "reason") == 0)
		r->reason = *value ? value : NULL;
	else
		return error_set(err, EINVAL,
				 "there is no parameter \"%.64s\", only last, since, until, for, "
				 "frequency, off_cpu, select, min_wait, while_waiting_in, gpu, "
				 "gpu_threshold, name and reason",
				 key);
	if (!ok)
		err->code = EINVAL;
	return ok || error_wrap(err, "%s", key);
}

bool trigger_check_text(const char *key, const char *text, size_t limit, struct error *err)
{
	return !text || (strlen(text) <= limit && text_is_clean(text, strlen(text))) ||
	       error_set(err, EINVAL, "%s must be printable UTF-8 of at most %zu bytes", key,
			 limit);
}

bool trigger_request_check(const struct trigger_request *r, struct error *err)
{
	if (r->last && r->since)
		return error_set(err, EINVAL, "last and since both set the start; give one");
	if (r->forward && r->until)
		return error_set(err, EINVAL, "for and until both set the end; give one");
	if (r->since && r->until && r->since >= r->until)
		return error_set(err, EINVAL, "since must be before until");
	if (r->frequency && !r->forward)
		return error_set(err, EINVAL,
				 "frequency needs for, since the past cannot be sampled again");
	if (r->off_cpu && !r->forward)
		return error_set(err, EINVAL,
				 "off_cpu needs for, since the past cannot be sampled again");
	if (r->reason && strlen(r->reason) > TRIGGER_MAX_REASON)
		return error_set(err, EINVAL, "reason is longer than the limit of %d bytes",
				 TRIGGER_MAX_REASON);
	return trigger_check_text("name", r->name, TRIGGER_MAX_NAME, err);
}
