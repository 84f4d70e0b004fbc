#include "tools/cli/record/waits.h"

#include "base/clock.h"
#include "base/log.h"

#define SWEEP_BYTES (128 * MIB)

struct waits *record_waits_start(const struct assist *assist, const char *pids, int64_t period,
				 size_t ring, struct error *err)
{
	VEC(pid_t) list = { 0 };
	for (char *end; *pids; pids = end + !!*end)
		vec_push(&list, (pid_t)strtol(pids, &end, 10));
	struct waits *waits = waits_create(
		assist, &(struct waits_config){ period, (int64_t)ring, list.count }, err);
	if (waits && !waits_choose(waits, list.items, list.count, err)) {
		waits_destroy(waits);
		waits = NULL;
	}
	vec_free(&list);
	return waits;
}

void record_waits_sweep(struct waits *waits, struct tail *tail)
{
	struct waits_sweep sweep = { clock_monotonic(), SWEEP_BYTES, .again = true };
	struct error err;
	if (!waits_sweep(waits, &sweep, &err))
		log_info("note: some waits that are still open are missing: %s", err.text);
	else if (sweep.more)
		log_info("note: some waits that are still open are missing: there are too many");
	tail_add_context(tail, (struct context_request){ .waiting = &sweep.records });
	buf_deinit(&sweep.records);
}
