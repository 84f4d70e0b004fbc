#include "tools/collector/alerts.h"

#include <errno.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "tools/collector/alert_selector.h"

#define GENERATION 32768 // Keys. Two generations are remembered.
#define MAX_TITLE 120
#define MAX_ALERTS 10000

struct alerts {
	struct fleet *fleet;
	struct store *store;
	struct map seen, seen_earlier;
};

struct alerts *alerts_create(struct fleet *fleet, struct store *store)
{
	struct alerts *alerts = mem_zeroed(1, sizeof(*alerts));
	*alerts = (struct alerts){ fleet, store };
	return alerts;
}

void alerts_destroy(struct alerts *alerts)
{
	if (!alerts)
		return;
	map_deinit(&alerts->seen);
	map_deinit(&alerts->seen_earlier);
	free(alerts);
}

static bool was_seen(const struct alerts *alerts, uint64_t key)
{
	return map_get(&alerts->seen, key) || map_get(&alerts->seen_earlier, key);
}

static void remember(struct alerts *alerts, uint64_t key)
{
	if (alerts->seen.count == GENERATION) {
		map_deinit(&alerts->seen_earlier);
		alerts->seen_earlier = alerts->seen;
		alerts->seen = (struct map){ 0 };
	}
	map_put(&alerts->seen, key, 1);
}

static const char *member(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

// The second cleaning drops a character that the cut splits.
static char *clean(const char *text, size_t most)
{
	SCOPED(buf_deinit) struct buf whole = { 0 };
	struct buf cut = { 0 };
	text_append_clean(&whole, text, strlen(text));
	text_append_clean(&cut, buf_text(&whole), MIN(whole.size, most));
	return buf_text(&cut);
}

static char *write_reason(const json_t *alert, const char *title, const char *selector)
{
	const json_t *annotations = json_object_get(alert, "annotations");
	const char *summary = member(annotations, "summary");
	summary = *summary ? summary : member(annotations, "description");
	SCOPED(mem_release)
	char *reason = mem_printf("alert %s%s%s%s%s", title, *selector ? " on " : "", selector,
				  *summary ? ": " : "", summary);
	return clean(reason, FLEET_MAX_REASON);
}

// Alerts that differ only in labels that mean nothing here get the same name, and one snapshot. So
// does a repeat that comes after a restart.
static bool start(struct alerts *alerts, const json_t *alert, const char *title,
		  struct fleet_request what, const char *ignored, struct buf *outcome,
		  struct error *err)
{
	int64_t began, unused;
	SCOPED(buf_deinit) struct buf selector = { 0 };
	if (!units_parse_time(member(alert, "startsAt"), 0, &began, err))
		return error_wrap(err, "startsAt");
	if (!alert_selector(alerts->fleet, json_object_get(alert, "labels"), ignored, &selector,
			    err))
		return false;
	what.select = buf_text(&selector);
	uint32_t digest = XXH32(selector.data, selector.size, 0);
	SCOPED(mem_release)
	char *name = mem_printf("%s-%.19sZ-%08x", title, units_time(began).text, digest);
	SCOPED(mem_release) char *reason = write_reason(alert, title, what.select);
	what.name = name;
	what.reason = reason;
	uint64_t key = hash_bytes(name, strlen(name));
	err->code = 0;
	if (was_seen(alerts, key) || fleet_is_taking(alerts->fleet, name) ||
	    store_named_range(alerts->store, name, &unused, &unused, err)) {
		buf_printf(outcome, "already taken as %s", name);
		return true;
	}
	if (err->code == EAGAIN) // The result could not be kept now.
		return false;
	if (!fleet_trigger(alerts->fleet, &what, NULL, NULL, err))
		return false;
	remember(alerts, key);
	buf_printf(outcome, "taking %s", name);
	return true;
}

static uint64_t identify(const json_t *alert)
{
	SCOPED(mem_release)
	char *labels = json_dumps(json_object_get(alert, "labels"), JSON_SORT_KEYS);
	SCOPED(mem_release)
	char *identity = mem_printf("%s%s", labels ? labels : "", member(alert, "startsAt"));
	return hash_bytes(identity, strlen(identity));
}

static bool take_one(struct alerts *alerts, const json_t *alert, const struct fleet_request *model,
		     const char *ignored, struct buf *report, struct error *err)
{
	const char *alertname = member(json_object_get(alert, "labels"), "alertname");
	SCOPED(mem_release) char *title = clean(*alertname ? alertname : "alert", MAX_TITLE);
	uint64_t key = identify(alert);
	buf_printf(report, "%s: ", title);
	if (strcmp(member(alert, "status"), "firing") != 0) {
		buf_puts(report, "not firing\n");
		return true;
	}
	if (was_seen(alerts, key)) {
		buf_puts(report, "a repeat");
	} else if (!start(alerts, alert, title, *model, ignored, report, err)) {
		if (err->code == EAGAIN)
			return false;
		log_every(SECOND, LOG_LEVEL_WARNING, "no snapshot for the alert %s: %s", title,
			  err->text);
		buf_puts(report, "no snapshot: ");
		text_append_clean(report, err->text, strlen(err->text));
	}
	buf_puts(report, "\n");
	remember(alerts, key);
	return true;
}

bool alerts_take(struct alerts *alerts, const struct buf *body, const struct fleet_request *model,
		 const char *ignored, struct buf *report, struct error *err)
{
	json_error_t problem;
	json_auto_t *root = json_loadb(body->size ? (const char *)body->data : "", body->size,
				       JSON_ALLOW_NUL, &problem);
	const json_t *list = json_object_get(root, "alerts");
	if (!json_is_array(list))
		return error_set(err, EINVAL, "not a notification from Alertmanager: %s",
				 root ? "it has no list of alerts" : problem.text);
	if (json_array_size(list) > MAX_ALERTS)
		return error_set(err, EINVAL, "more than the limit of %d alerts; set max_alerts",
				 MAX_ALERTS);
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!take_one(alerts, json_array_get(list, i), model, ignored, report, err))
			return false;
	return true;
}
