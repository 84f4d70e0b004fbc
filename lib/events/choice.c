#include "events/choice.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>

#include "base/child.h"
#include "base/near.h"
#include "base/text.h"
#include "events/catalog.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:=,/"
#define MODIFIERS "ukhpPGH"

// One event as perf spells it: HEAD/TERMS/MODIFIERS.
struct spelling {
	char head[EVENT_NAME_BYTES + 1], terms[EVENT_NAME_BYTES + 2], modifiers[16];
	const struct generic_event *generic; // Or NULL.
	bool needs_pmu;
};

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool take_modifiers(const char *text, struct spelling *out)
{
	if (strlen(text) > sizeof(out->modifiers) / 2 || (*text && !is_made_of(text, MODIFIERS)))
		return false;
	text_copy(out->modifiers, sizeof(out->modifiers), text);
	return true;
}

// PMU/TERMS/MODIFIERS, as in cpu/event=0x3c,umask=0/u.
static bool spell_terms(const char *name, struct spelling *out)
{
	const char *first = strchr(name, '/'), *last = strrchr(name, '/');
	if (first == name || strchr(first + 1, '/') != last)
		return false;
	snprintf(out->head, sizeof(out->head), "%.*s", (int)(first - name), name);
	snprintf(out->terms, sizeof(out->terms), "%.*s%s", (int)(last - first - 1), first + 1,
		 last > first + 1 ? "," : "");
	out->needs_pmu = text_starts_with(name, "cpu");
	return !strchr(out->head, ',') && take_modifiers(last + 1, out);
}

static bool spell_perfs(struct catalog *catalog, const char *name, struct spelling *out)
{
	text_copy(out->head, sizeof(out->head), name);
	char *colon = strrchr(out->head, ':');
	if (colon && colon[1] && take_modifiers(colon + 1, out))
		*colon = 0;
	if ((out->generic = catalog_generic(out->head))) {
		text_copy(out->head, sizeof(out->head), out->generic->name);
		out->needs_pmu = out->generic->type == PERF_TYPE_HARDWARE;
		return true;
	}
	// By its number, since perf lets a tracepoint's name have neither a rate nor another name.
	uint64_t tracepoint = catalog_tracepoint(out->head);
	if (tracepoint) {
		snprintf(out->head, sizeof(out->head), "%d:0x%" PRIx64, PERF_TYPE_TRACEPOINT,
			 tracepoint);
		return true;
	}
	out->needs_pmu = !strchr(out->head, ':');
	return (*out->head == 'r' && is_made_of(out->head + 1, "0123456789abcdefABCDEF")) ||
	       catalog_perf_has(catalog, out->head);
}

static void spell_code(const struct event_code *code, struct spelling *out)
{
	*out = (struct spelling){ .needs_pmu = code->type != PERF_TYPE_SOFTWARE };
	if (code->type == PERF_TYPE_RAW)
		snprintf(out->head, sizeof(out->head), "r%" PRIx64, code->config);
	else
		snprintf(out->head, sizeof(out->head), "%" PRIu32 ":0x%" PRIx64, code->type,
			 code->config);
	if (code->config1)
		snprintf(out->terms, sizeof(out->terms), "config1=0x%" PRIx64 ",", code->config1);
	snprintf(out->modifiers, sizeof(out->modifiers), "%s%.*s",
		 code->user == code->kernel ? ""
		 : code->user		    ? "u"
					    : "k",
		 (int)code->precision, "ppp");
}

static void offer(void *near, const struct event_name *event)
{
	near_offer(near, event->name);
}

static bool spell(struct catalog *catalog, const char *name, struct spelling *out,
		  struct error *err)
{
	bool has_terms = strchr(name, '/');
	if (strlen(name) > EVENT_NAME_BYTES || !is_made_of(name, NAME_CHARACTERS) ||
	    !isalpha((unsigned char)*name) || (has_terms && !spell_terms(name, out)))
		return error_set(err, EINVAL, "that is not the name of an event");
	if (!has_terms && strchr(name, ','))
		return error_set(err, EINVAL, "give each event a flag of its own");
	if (has_terms || spell_perfs(catalog, name, out))
		return true;
	struct event_code code;
	struct error problem = { ENOENT };
	if (catalog->libpfm && libpfm_encode(catalog->libpfm, name, &code, &problem)) {
		spell_code(&code, out);
		return true;
	}
	SCOPED(near_deinit) struct near near = { name };
	catalog_list(catalog, offer, &near);
	SCOPED(buf_deinit) struct buf hint = { 0 };
	near_append(&near, &hint);
	// A vendor's name has a colon too, so either lack may be the cause.
	bool lacks_tracefs = strchr(out->head, ':') && !catalog_has_tracefs();
	return error_set(err, EINVAL, "%s%s%s%s; `perfsnap events WORD` searches them%s%s%s",
			 problem.code == ENOENT ? "this CPU has no such event" : problem.text,
			 hint.size ? " (did you mean " : "", buf_text(&hint), hint.size ? "?)" : "",
			 lacks_tracefs ? "; " CATALOG_WITHOUT_TRACEFS : "",
			 catalog->libpfm ? "" : ", and ",
			 catalog->libpfm ? "" : catalog->without_libpfm.text);
}

// A rate, and not a period, so that no event can flood the rings. The name is the user's, but for
// the slashes that perf's grammar forbids in one.
static char *flag_of(const struct spelling *spelling, const char *name,
		     const struct event_wishes *wishes)
{
	SCOPED(mem_release) char *shown = mem_string(name);
	for (char *slash; (slash = strchr(shown, '/'));)
		*slash = slash[1] ? '.' : 0;
	SCOPED(mem_release) char *rate = mem_printf("freq=%" PRId64 ",", wishes->frequency);
	bool has_rate = strstr(spelling->terms, "period=") || strstr(spelling->terms, "freq=");
	bool add_user = wishes->user_only && !strpbrk(spelling->modifiers, "uk");
	return mem_printf("--event=%s/%s%sname='%s'/%s%s", spelling->head, spelling->terms,
			  has_rate ? "" : rate, shown, spelling->modifiers, add_user ? "u" : "");
}

// perf would quietly sample its clock in place of cycles, so the kernel is asked where it can be.
static bool can_sample(const struct spelling *spelling, const char *flag, const char *perf,
		       struct error *err)
{
	const char *argv[] = { perf, "record", "--output=-", "--synth=no", "--no-bpf-event",
			       flag, "--",     perf,	     "--version",  NULL };
	const char *envp[] = { "LC_ALL=C", "PERF_CONFIG=/dev/null", "PATH=/usr/bin:/bin", NULL };
	SCOPED(buf_deinit) struct buf said = { 0 };
	int code = spelling->generic ? catalog_probe(spelling->generic) : 0;
	if (code)
		error_format(err, code, "the kernel does not offer it (%s)", strerror(code));
	else if (spelling->generic || child_ask(argv, envp, STDERR_FILENO, &said, err))
		return true;
	if (spelling->needs_pmu && !catalog_has_pmu())
		error_format(err, ENOENT, "this machine has no PMU, as is usual for a virtual one");
	return false;
}

static bool is_repeat(const text_list *names, size_t at)
{
	for (size_t i = 0; i < at; i++)
		if (strcmp(names->items[i], names->items[at]) == 0)
			return true;
	return false;
}

bool event_choice_init(struct event_choice *choice, const struct event_wishes *wishes,
		       struct error *err)
{
	*choice = (struct event_choice){ 0 };
	if (wishes->names->count > EVENTS_MAX)
		return error_set(err, EINVAL, "--event: more than the limit of %d", EVENTS_MAX);
	SCOPED(catalog_deinit) struct catalog catalog = { wishes->perf };
	for (size_t i = 0; i < wishes->names->count; i++) {
		const char *name = wishes->names->items[i];
		struct spelling spelling = { 0 };
		if (!spell(&catalog, name, &spelling, err))
			return error_wrap(err, "--event \"%.*s\"", EVENT_NAME_BYTES / 2, name);
		if (is_repeat(wishes->names, i) || spelling.generic == catalog_generic("cpu-clock"))
			continue;
		char *flag = flag_of(&spelling, name, wishes);
		struct error problem;
		if (can_sample(&spelling, flag, wishes->perf, &problem)) {
			vec_push(&choice->flags, flag);
			continue;
		}
		free(flag);
		vec_push(&choice->notices,
			 mem_printf("%s is not sampled: %s; going on with cpu-clock", name,
				    problem.text));
	}
	return true;
}

void event_choice_deinit(struct event_choice *choice)
{
	vec_each(flag, &choice->flags)
		free(*flag);
	vec_each(notice, &choice->notices)
		free(*notice);
	vec_free(&choice->flags);
	vec_free(&choice->notices);
}
