// The jobs that held GPUs, ranked by how long those were idle or busy.
#include <errno.h>

#include "base/text.h"
#include "profile/gpu_table.h"
#include "tools/collector/api.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define DEFAULT_ROWS 100
#define MAX_ROWS 10000
#define MAX_NOTICES 20

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	int64_t limit = DEFAULT_ROWS;
	if (!query->view.gpu)
		return error_set(err, EINVAL, "the parameter gpu is needed: idle or busy");
	if (!query_count(query, "limit", MAX_ROWS, &limit, err))
		return false;
	query->view.drop_times = query->view.drop_series = true;
	SCOPED(profile_release) struct profile *profile = query_merge(query, err);
	struct buf *out = &reply->body;
	buf_puts(out, "{");
	if (!profile || !gpu_table_write_json(profile, (size_t)limit, out, err))
		return false;
	if (out->size == 1)
		buf_printf(out, "\"gpu\":\"%s\",\"workloads\":[],\"more_workloads\":0",
			   query->view.gpu == VIEW_GPU_IDLE ? "idle" : "busy");
	buf_puts(out, ",\"notices\":[");
	for (size_t i = 0; i < MIN(profile->notices.count, MAX_NOTICES); i++) {
		json_next(out);
		text_append_json(out, profile_text(profile, profile->notices.items[i]));
	}
	buf_puts(out, "]}\n");
	return true;
}

void api_workloads(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ "since", "until", "select", "name", QUERY_GPU_PARAMETERS,
				      "limit", NULL },
		    answer);
}
