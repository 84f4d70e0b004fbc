// Weight over time, folded into columns so that what recurs each second lines up.
#include <errno.h>

#include "tools/collector/json.h"
#include "tools/collector/views/tally.h"
#include "tools/collector/views/views.h"

#define USUAL_STEP (20 * MILLISECOND)
#define USUAL_ROWS 50
#define MAX_ROWS 1000
#define MAX_CELLS 100000

static void write_cells(const struct tally *tally, size_t rows, struct buf *out)
{
	SCOPED(mem_release) int64_t *cells = tally_rest(tally);
	int64_t most = 0;
	for (size_t i = 0; i < tally->steps.count; i++)
		most = MAX(most, cells[i]);
	buf_puts(out, ",\"columns\":[");
	for (size_t i = 0; i < tally->steps.count; i += rows)
		steps_write(out, NULL, cells + i, rows);
	buf_puts(out, "]");
	json_whole(out, "max", most);
}

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	int64_t step = USUAL_STEP, rows = USUAL_ROWS;
	if (!query_step(query, &step, err) || !query_count(query, "rows", MAX_ROWS, &rows, err) ||
	    !steps_end_range(query, err))
		return false;
	if (step > DAY)
		return error_set(err, EINVAL, "step: the most is 1d");
	struct steps columns = steps_over(query->view.since, query->view.until, step * rows);
	size_t most = MAX_CELLS / (size_t)rows;
	bool shortened = columns.count > most;
	if (shortened) {
		query->view.since = columns.start = steps_time(&columns, columns.count - most);
		columns.count = most;
	}
	SCOPED(tally_deinit)
	struct tally tally = { .event = query_text(query, "event"),
			       .steps = { columns.start, step, columns.count * (size_t)rows } };
	if (!tally_run(&tally, query, err))
		return false;

	struct buf *out = &reply->body;
	gist_open_reply(&tally.summary, NULL, out);
	json_whole(out, "start", columns.start);
	json_whole(out, "step", step);
	json_whole(out, "rows", rows);
	buf_printf(out, ",\"shortened\":%s", json_bool(shortened));
	gist_write_covered(&tally.summary, &columns, out);
	write_cells(&tally, (size_t)rows, out);
	buf_puts(out, "}\n");
	return true;
}

void views_heatmap(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ VIEWS_PARAMETERS, "event", "step", "rows", NULL }, answer);
}
