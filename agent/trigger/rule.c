#include "agent/trigger/rule.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_TEXT 128

const char *const gauge_names[GAUGES] = { "cpu", "cpu_pressure", "memory_pressure", "io_pressure",
					  "gpu" };

static bool parse_gauge(const char *name, struct rule *rule, struct error *err)
{
	for (rule->gauge = 0; rule->gauge < GAUGES; rule->gauge++)
		if (strcmp(name, gauge_names[rule->gauge]) == 0)
			return true;
	return error_set(err, EINVAL,
			 "\"%s\" is not cpu, cpu_pressure, memory_pressure, io_pressure or gpu",
			 name);
}

static bool parse_threshold(char *text, struct rule *rule, struct error *err)
{
	if (text_ends_with(text, "%"))
		text[strlen(text) - 1] = 0;
	if (!units_parse_real(text_trim(text), &rule->percent, err))
		return false;
	bool reachable = rule->above ? rule->percent >= 0 && rule->percent < 100
				     : rule->percent > 0 && rule->percent <= 100;
	return reachable ||
	       error_set(err, EINVAL, "values are from 0%% to 100%%, so none is %s %g%%",
			 rule->percent > 50 ? "above" : "below", rule->percent);
}

static bool parse_length(const char *text, struct rule *rule, struct error *err)
{
	return units_parse_duration(text, &rule->length, err) &&
	       ((rule->length >= 100 * MILLISECOND && rule->length <= HOUR) ||
		error_set(err, EINVAL, "the time must be from 100ms to 1h"));
}

bool rule_parse(const char *text, struct rule *rule, struct error *err)
{
	char copy[MAX_TEXT];
	text_copy(copy, sizeof(copy), text);
	char *sign = strpbrk(copy, "<>"), *length = sign ? strstr(sign, " for ") : NULL;
	if (!length || strlen(text) >= sizeof(copy) || !text_is_clean(text, strlen(text)))
		return error_set(err, EINVAL,
				 "\"%.64s\" is not a rule such as \"cpu > 90%% for 30s\"", text);
	*rule = (struct rule){ .above = *sign == '>' };
	*sign = *length = 0;
	return (parse_gauge(text_trim(copy), rule, err) &&
		parse_threshold(text_trim(sign + 1), rule, err) &&
		parse_length(text_trim(length + strlen(" for ")), rule, err)) ||
	       error_wrap(err, "%s", text);
}

bool rule_update(struct rule *rule, double percent, int64_t from, int64_t to, int64_t cooldown)
{
	if (!(rule->above ? percent > rule->percent : percent < rule->percent)) {
		rule->past_since = 0;
		return false;
	}
	rule->past_since = rule->past_since ? rule->past_since : from;
	if (to - rule->past_since < rule->length || to < rule->quiet_until)
		return false;
	rule->quiet_until = to + cooldown;
	return true;
}
