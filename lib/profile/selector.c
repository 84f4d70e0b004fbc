#include "profile/selector.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/span_labels.h"

#define MAX_MATCH_KIB 8192
#define TASK_NAME_BYTES 15
#define SPACE " \t\r\n"
#define EXAMPLE "{process=\"nginx\",namespace=~\"prod.*\"}"

struct term {
	char *key, *value, *text;
	size_t key_length; // In the text, up to the operator.
	bool negated;
	pcre2_code *pattern; // NULL for = and !=.
	// For a task's name, which the kernel cuts short.
	char *cut_value; // NULL if the value is short.
	pcre2_code *opening; // Matches in part whatever the pattern could match the start of.
};

struct selector {
	VEC(struct term) terms;
	pcre2_match_context *limits;
};

static bool expected(const char *what, const char *at, struct error *err)
{
	if (!*at)
		return error_set(err, EINVAL, "expected %s at the end, as in " EXAMPLE, what);
	return error_set(err, EINVAL, "expected %s before `%.24s`, as in " EXAMPLE, what, at);
}

static bool take_digits(const char **at, size_t count, int base, uint32_t *value)
{
	char digits[9];
	text_copy(digits, count + 1, *at);
	if (strspn(digits, base == 8 ? "01234567" : "0123456789abcdefABCDEF") != count)
		return false;
	*value = (uint32_t)strtoul(digits, NULL, base);
	*at += count;
	return true;
}

// Reads what follows a backslash, by Go's rules. Any other escape keeps its backslash, so that
// "\d" means the same as "\\d".
static void take_escape(const char **at, struct buf *out)
{
	static const char letters[] = "abfnrtv\\\"'", meanings[] = "\a\b\f\n\r\t\v\\\"'";
	const char *letter = **at ? strchr(letters, **at) : NULL, *rest = *at + 1;
	uint32_t point = 0;
	if (letter) {
		buf_append(out, meanings + (letter - letters), 1);
		*at = rest;
	} else if (**at == 'x' && take_digits(&rest, 2, 16, &point)) {
		buf_append(out, &(uint8_t){ (uint8_t)point }, 1);
		*at = rest;
	} else if (**at < '4' && take_digits(at, 3, 8, &point)) {
		buf_append(out, &(uint8_t){ (uint8_t)point }, 1);
	} else if (tolower((unsigned char)**at) == 'u' &&
		   take_digits(&rest, **at == 'u' ? 4 : 8, 16, &point) && point <= 0x10ffff) {
		text_append_code_point(out, point);
		*at = rest;
	} else {
		buf_puts(out, "\\");
	}
}

static bool take_quoted(const char **at, struct buf *out, struct error *err)
{
	const char *start = (*at)++;
	while (**at != *start) {
		if (!**at)
			return error_set(err, EINVAL, "the quote of `%.24s` is not closed", start);
		const char *next = (*at)++;
		if (*next == '\\' && *start != '`')
			take_escape(at, out);
		else
			buf_append(out, next, 1);
	}
	(*at)++;
	return strlen(buf_text(out)) == out->size ||
	       error_set(err, EINVAL, "a string cannot hold a NUL");
}

// Quotes are optional around a plain word, because shells take them away.
static bool take_string(const char **at, const char *what, const char *stops, char **text,
			struct error *err)
{
	SCOPED(buf_deinit) struct buf out = { 0 };
	*at += strspn(*at, SPACE);
	size_t length = strcspn(*at, stops);
	if (**at && strchr("\"'`", **at)) {
		if (!take_quoted(at, &out, err))
			return false;
	} else if (text_starts_with(*at, "\u201c") || text_starts_with(*at, "\u2018")) {
		return expected("a straight quote", *at, err);
	} else if (length) {
		buf_append(&out, *at, length);
		*at += length;
	} else {
		return expected(what, *at, err);
	}
	*at += strspn(*at, SPACE);
	*text = mem_string(buf_text(&out));
	return true;
}

static bool is_task_name(const struct term *term)
{
	return strcmp(term->key, "process") == 0 || strcmp(term->key, "thread") == 0;
}

static bool cut_value(struct term *term)
{
	SCOPED(buf_deinit) struct buf cut = { 0 };
	if (is_task_name(term) && strlen(term->value) > TASK_NAME_BYTES) {
		text_append_clean(&cut, term->value, TASK_NAME_BYTES);
		term->cut_value = mem_string(buf_text(&cut));
	}
	return true;
}

static bool compile(struct term *term, struct error *err)
{
	const uint32_t options = PCRE2_ANCHORED | PCRE2_DOTALL | PCRE2_UTF |
				 PCRE2_MATCH_INVALID_UTF | PCRE2_NO_AUTO_CAPTURE |
				 PCRE2_NEVER_BACKSLASH_C;
	int code;
	size_t offset;
	if (is_task_name(term)) {
		SCOPED(mem_release) char *failing = mem_printf("(?:%s\\E)(*FAIL)", term->value);
		term->opening =
			pcre2_compile((PCRE2_SPTR)failing, PCRE2_ZERO_TERMINATED,
				      options | PCRE2_NO_START_OPTIMIZE, &code, &offset, NULL);
	}
	term->pattern = pcre2_compile((PCRE2_SPTR)term->value, PCRE2_ZERO_TERMINATED,
				      options | PCRE2_ENDANCHORED, &code, &offset, NULL);
	if (term->pattern)
		return true;
	PCRE2_UCHAR reason[160];
	pcre2_get_error_message(code, reason, sizeof(reason));
	return error_set(err, EINVAL, "the regular expression for %.64s: %s, at offset %zu",
			 term->key, (const char *)reason, offset);
}

static bool take_term(const char **at, struct term *term, struct error *err)
{
	const char *start = *at;
	if (!take_string(at, "a label's name", SPACE "=!~,{}\"'`", &term->key, err))
		return false;
	term->key_length = (size_t)(*at - start);
	bool regex = text_starts_with(*at, "=~") || text_starts_with(*at, "!~");
	term->negated = text_starts_with(*at, "!=") || text_starts_with(*at, "!~");
	if (!regex && !term->negated && **at != '=')
		return expected("=, !=, =~ or !~", *at, err);
	*at += regex || term->negated ? 2 : 1;
	return take_string(at, "a value in quotes", SPACE "=,{}\"'`", &term->value, err) &&
	       (regex ? compile(term, err) : cut_value(term));
}

static bool parse(struct selector *selector, const char *at, struct error *err)
{
	if (strlen(at) > SELECTOR_MAX_BYTES)
		return error_set(err, EINVAL, "longer than the limit of %d bytes",
				 SELECTOR_MAX_BYTES);
	at += strspn(at, SPACE);
	bool braced = *at == '{';
	for (at += braced; *(at += strspn(at, SPACE)) && *at != '}'; at++) {
		if (selector->terms.count == SELECTOR_MAX_TERMS)
			return error_set(err, EINVAL, "more than the limit of %d terms",
					 SELECTOR_MAX_TERMS);
		vec_push(&selector->terms, (struct term){ 0 });
		struct term *term = &selector->terms.items[selector->terms.count - 1];
		const char *start = at;
		if (!take_term(&at, term, err))
			return false;
		term->text = mem_printf("%.*s", (int)(at - start), start);
		if (*at != ',')
			break;
	}
	if (braced && *at != '}')
		return expected("a comma or }", at, err);
	at += braced;
	at += strspn(at, SPACE);
	return !*at || expected(braced ? "the end" : "a comma", at, err);
}

struct selector *selector_create(const char *text, struct error *err)
{
	struct selector *selector = mem_zeroed(1, sizeof(*selector));
	selector->limits = pcre2_match_context_create(NULL);
	if (!selector->limits)
		abort();
	pcre2_set_match_limit(selector->limits, SELECTOR_MAX_STEPS);
	pcre2_set_heap_limit(selector->limits, MAX_MATCH_KIB);
	if (parse(selector, text, err))
		return selector;
	error_prefix(err, "selector");
	selector_destroy(selector);
	return NULL;
}

void selector_destroy(struct selector *selector)
{
	if (!selector)
		return;
	vec_each(term, &selector->terms) {
		free(term->key);
		free(term->value);
		free(term->text);
		free(term->cut_value);
		pcre2_code_free(term->pattern);
		pcre2_code_free(term->opening);
	}
	vec_free(&selector->terms);
	pcre2_match_context_free(selector->limits);
	free(selector);
}

static int match(const struct selector *selector, const pcre2_code *pattern, const char *value,
		 size_t size, uint32_t options)
{
	pcre2_match_data *data = pcre2_match_data_create(1, NULL);
	int result =
		pcre2_match(pattern, (PCRE2_SPTR)value, size, 0, options, data, selector->limits);
	pcre2_match_data_free(data);
	return result;
}

// Whether the pattern, which fails on this name, might match it had the kernel kept all of it.
static bool might_match_uncut(const struct selector *selector, const struct term *term,
			      const char *name)
{
	size_t size = strlen(name);
	// A character that was cut in two has been dropped.
	bool full =
		size == TASK_NAME_BYTES ||
		(size < TASK_NAME_BYTES && size > TASK_NAME_BYTES - 4 && (name[size - 1] & 0x80));
	return full && term->pattern && is_task_name(term) &&
	       match(selector, term->pattern, name, size, 0) == PCRE2_ERROR_NOMATCH &&
	       (!term->opening || match(selector, term->opening, name, size, PCRE2_PARTIAL_HARD) !=
					  PCRE2_ERROR_NOMATCH);
}

// Whatever the term's sign.
static enum selector_verdict test_value(const struct selector *selector, const struct term *term,
					const char *value, size_t size)
{
	if (term->cut_value && strcmp(term->cut_value, value) == 0)
		return SELECTOR_YES;
	if (!term->pattern)
		return strlen(term->value) == size && memcmp(term->value, value, size) == 0;
	int result = match(selector, term->pattern, value, size, 0);
	if (result < 0 && result != PCRE2_ERROR_NOMATCH)
		return SELECTOR_TOO_COSTLY;
	return result >= 0;
}

// A sample in several spans matches if any of their names does. All of them together, as
// --group-by shows them, can be asked for too.
static enum selector_verdict test_term(const struct selector *selector, const struct term *term,
				       const char *value)
{
	enum selector_verdict verdict = SELECTOR_NO;
	if (strcmp(term->key, SPAN_LABEL) == 0) {
		if (!term->pattern)
			verdict = test_value(selector, term, value, strlen(value));
		for (const char *end;
		     verdict == SELECTOR_NO && (end = strstr(value, SPAN_SEPARATOR));
		     value = end + strlen(SPAN_SEPARATOR))
			verdict = test_value(selector, term, value, (size_t)(end - value));
	}
	if (verdict == SELECTOR_NO)
		verdict = test_value(selector, term, value, strlen(value));
	return verdict == SELECTOR_TOO_COSTLY ? verdict
					      : (verdict == SELECTOR_YES) != term->negated;
}

static bool is_among(const char *key, const char *const *keys)
{
	for (; keys && *keys; keys++)
		if (strcmp(key, *keys) == 0)
			return true;
	return false;
}

enum selector_verdict selector_test_without(const struct selector *selector,
					    const char *const *keys, selector_lookup *lookup,
					    void *context, bool skip_absent)
{
	if (!selector)
		return SELECTOR_YES;
	vec_each(term, &selector->terms) {
		if (is_among(term->key, keys))
			continue;
		const char *value = lookup(context, term->key);
		if (!value && skip_absent)
			continue;
		if (skip_absent && might_match_uncut(selector, term, value))
			return SELECTOR_NAME_CUT;
		enum selector_verdict verdict = test_term(selector, term, value ? value : "");
		if (verdict != SELECTOR_YES)
			return verdict;
	}
	return SELECTOR_YES;
}

enum selector_verdict selector_test(const struct selector *selector, selector_lookup *lookup,
				    void *context, bool skip_absent)
{
	return selector_test_without(selector, NULL, lookup, context, skip_absent);
}

struct subject {
	const struct profile *profile;
	const struct profile_sample *sample;
	char scratch[16];
};

static const char *look_up_subject(void *context, const char *key)
{
	struct subject *s = context;
	return selector_sample_label(s->profile, s->sample->thread, s->sample->labels, key,
				     s->scratch);
}

enum selector_verdict selector_test_sample(const struct selector *selector,
					   const struct profile *profile,
					   const struct profile_sample *sample,
					   const char *const *keys)
{
	return selector_test_without(selector, keys, look_up_subject,
				     &(struct subject){ profile, sample }, false);
}

bool selector_too_costly(struct error *err)
{
	return error_set(err, EINVAL,
			 "selector: a regular expression takes more than %d steps on one "
			 "value; simplify it",
			 SELECTOR_MAX_STEPS);
}

bool selector_mentions(const struct selector *selector, const char *const *keys)
{
	for (size_t i = 0; selector_key(selector, i); i++)
		if (is_among(selector_key(selector, i), keys))
			return true;
	return false;
}

char *selector_text_renamed(const struct selector *selector, const char *const *keys,
			    const char *(*rename)(const char *key))
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (size_t i = 0; selector_key(selector, i); i++) {
		const struct term *term = &selector->terms.items[i];
		const char *key = rename ? rename(term->key) : term->key;
		bool same = strcmp(key, term->key) == 0;
		if (!is_among(term->key, keys))
			buf_printf(&text, "%s%s%s", text.size ? "," : "", same ? "" : key,
				   term->text + (same ? 0 : term->key_length));
	}
	return text.size ? mem_string(buf_text(&text)) : NULL;
}

char *selector_text_without(const struct selector *selector, const char *const *keys)
{
	return selector_text_renamed(selector, keys, NULL);
}

bool selector_matches(const struct selector *selector, selector_lookup *lookup, void *context)
{
	enum selector_verdict verdict = selector_test(selector, lookup, context, false);
	if (verdict == SELECTOR_TOO_COSTLY)
		log_every(MINUTE, LOG_LEVEL_WARNING,
			  "a selector's regular expression took too many steps, and did not match");
	return verdict == SELECTOR_YES;
}

const char *selector_key(const struct selector *selector, size_t at)
{
	return selector && at < selector->terms.count ? selector->terms.items[at].key : NULL;
}

const char *selector_sample_label(const struct profile *profile, uint32_t thread,
				  uint32_t sample_labels, const char *key, char scratch[16])
{
	const struct profile_thread *row = &profile->threads.items[thread];
	const struct profile_process *process = &profile->processes.items[row->process];
	bool is_pid = strcmp(key, "pid") == 0;
	if (is_pid || strcmp(key, "tid") == 0) {
		snprintf(scratch, 16, "%d", is_pid ? process->pid : row->tid);
		return process->pid || row->tid || process->name ? scratch : NULL;
	}
	bool is_process = strcmp(key, "process") == 0;
	if (is_process || strcmp(key, "thread") == 0) {
		uint32_t name = is_process ? process->name : row->name;
		return name ? profile_text(profile, name) : NULL;
	}
	const char *value = profile_label_value(profile, sample_labels, key);
	value = value ? value : profile_label_value(profile, process->labels, key);
	return value ? value : profile_label_value(profile, profile->labels, key);
}
