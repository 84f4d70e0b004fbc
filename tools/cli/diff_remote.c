// The collector compares and writes, so the page and this command cannot disagree.
#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "tools/cli/diff.h"
#include "tools/cli/progress.h"

#define USUAL_RANGE (15 * MINUTE)
#define PATIENCE (10 * MINUTE)
#define MAX_ROWS 10000

// One side, as parameters. Each is NULL if it is absent.
struct operand {
	char *select, *since, *until, *name;
};

static void operand_deinit(struct operand *operand)
{
	free(operand->select);
	free(operand->since);
	free(operand->until);
	free(operand->name);
}

// How much of "SELECTOR@REST" is the selector.
static size_t selector_length(const char *text)
{
	char sign = text[strcspn(text, "=~@")];
	if (*text != '{' && sign != '=' && sign != '~')
		return 0;
	size_t at = 0;
	for (char quote = 0; text[at] && (quote || text[at] != '@'); at++) {
		if (quote && quote != '`' && text[at] == '\\' && text[at + 1])
			at++;
		else if (text[at] == quote)
			quote = 0;
		else if (!quote && strchr("\"'`", text[at]))
			quote = text[at];
	}
	return at;
}

// Appends a selector's terms, without braces.
static void append_terms(struct buf *out, const struct selector *selector)
{
	SCOPED(mem_release) char *text = selector_text_without(selector, NULL);
	if (text)
		buf_printf(out, "%s%s", out->size ? "," : "", text);
}

static bool take_selector(struct operand *operand, const struct flags *flags, const char *text,
			  size_t length, struct error *err)
{
	SCOPED(mem_release) char *own = mem_printf("%.*s", (int)length, text);
	SCOPED(selector_release) struct selector *selector = selector_create(own, err);
	if (!selector)
		return false;
	SCOPED(buf_deinit) struct buf terms = { 0 };
	append_terms(&terms, flags->selector);
	append_terms(&terms, selector);
	operand->select = mem_printf("{%s}", buf_text(&terms));
	return true;
}

static bool take_range(const char *text, int64_t now, int64_t *since, int64_t *until,
		       struct error *err)
{
	const char *dots = strstr(text, "..");
	SCOPED(mem_release) char *first = mem_printf("%.*s", (int)(dots - text), text);
	*since = *until = 0;
	if ((*first && !units_parse_time(first, now, since, err)) ||
	    (dots[2] && !units_parse_time(dots + 2, now, until, err)))
		return false;
	return *since < (dots[2] ? *until : now) ||
	       error_set(err, EINVAL, "the earlier time comes first, as in 2h..1h");
}

static bool take_operand(struct operand *operand, const struct flags *flags, const char *text,
			 int64_t now, struct error *err)
{
	size_t length = selector_length(text);
	const char *rest = text + length + (text[length] == '@');
	int64_t since = flags->view.since, until = flags->view.until;
	bool is_range = *text != '@' && strstr(rest, "..");
	if (!take_selector(operand, flags, text, length, err) ||
	    (is_range && !take_range(rest, now, &since, &until, err)))
		return error_wrap(err, "\"%.100s\"", text);
	if (*rest && !is_range) {
		operand->name = mem_string(rest);
	} else {
		until = until ? until : now;
		since = since ? since : until - USUAL_RANGE;
	}
	operand->since = since ? mem_printf("%019" PRId64, MAX(since, 1)) : NULL;
	operand->until = until ? mem_printf("%019" PRId64, MAX(until, 1)) : NULL;
	return true;
}

static bool ask(struct diff_job *job, struct source *source, const struct operand *before,
		const struct operand *after, struct error *err)
{
	const struct flags *flags = &job->flags;
	size_t rows = flags->output.rows;
	SCOPED(mem_release) char *limit = mem_printf("%zu", rows ? MIN(rows, MAX_ROWS) : MAX_ROWS);
	SCOPED(mem_release) char *nodes = mem_printf("%zu", job->options.max_nodes);
	const char *query[][2] = {
		{ "select", after->select },
		{ "since", after->since },
		{ "until", after->until },
		{ "name", after->name },
		{ "before_select", before->select },
		{ "before_since", before->since },
		{ "before_until", before->until },
		{ "before_name", before->name },
		{ "event", flags->output.event },
		{ "value", flags->output.value },
		{ "group_by", flags->output.group_by },
		{ "no_inline", flags->output.no_inline ? "true" : NULL },
		{ "min_wait", flags->min_wait },
		{ "while_waiting_in", flags->while_waiting_in },
		{ "gpu", flags->gpu },
		{ "gpu_threshold", flags->gpu_threshold },
		{ "per", job->settings.per },
		{ "replicas", job->settings.replicas },
		{ "threshold", job->settings.threshold },
		{ "total_threshold", job->settings.total_threshold },
		{ "absolute", job->options.absolute ? "true" : NULL },
		{ "limit", limit },
		{ "max_nodes", job->options.max_nodes ? nodes : NULL },
		{ "format", job->format->name },
		{ "title", flags->output.title },
		{ NULL },
	};
	const char *flat[2 * ARRAY_SIZE(query)];
	memcpy(flat, query, sizeof(flat));
	struct client_request request = { "/api/v1/diff", flat, .stall = PATIENCE,
					  .max_reply = OUTPUT_MAX_BYTES };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	progress_show("waiting for the collector");
	if (!source_send(source, &request, &reply, err))
		return false;
	job->out = reply.body;
	reply.body = (struct buf){ 0 };
	const char *verdict = client_header(source->client, DIFF_VERDICT_HEADER);
	for (job->verdict = 0; job->verdict <= DIFF_UNKNOWN; job->verdict++)
		if (strcmp(diff_verdict_names[job->verdict], verdict) == 0)
			return true;
	return error_set(err, EBADMSG, "the answer of %s lacks the header " DIFF_VERDICT_HEADER,
			 client_name(source->client));
}

int diff_remote(struct diff_job *job, struct source *source)
{
	if (job->sides[DIFF_BEFORE].count + job->sides[DIFF_AFTER].count != 2) {
		log_error("with a collector, each side is one selector, range or name");
		return EXIT_USAGE;
	}
	SCOPED(operand_deinit) struct operand before = { 0 };
	SCOPED(operand_deinit) struct operand after = { 0 };
	struct error err;
	int64_t now = clock_wall();
	bool usable =
		take_operand(&before, &job->flags, job->sides[DIFF_BEFORE].items[0], now, &err) &&
		take_operand(&after, &job->flags, job->sides[DIFF_AFTER].items[0], now, &err);
	if (usable && ask(job, source, &before, &after, &err))
		return EXIT_SUCCESS;
	progress_hide();
	log_error("%s", err.text);
	return usable ? EXIT_FAILURE : EXIT_USAGE;
}
