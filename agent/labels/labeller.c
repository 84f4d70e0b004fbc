// The labeller's life, and its metrics.
#include "agent/labels/state.h"
#include "base/file.h"
#include "base/metrics.h"
#include "process/cgroups.h"

#define MARGIN MINUTE // For a window to wait its turn to be folded.

static bool sees_kernel(void)
{
	SCOPED(buf_deinit) struct buf name = { 0 };
	return file_read(AT_FDCWD, "/proc/2/comm", KIB, &name, &(struct error){ 0 }) &&
	       strcmp(buf_text(&name), "kthreadd\n") == 0;
}

struct labeller *labeller_create(const struct labels_config *config, int state_dir,
				 int64_t interval, struct error *err)
{
	int64_t retention = interval + MARGIN;
	struct labeller *l = mem_zeroed(1, sizeof(*l));
	*l = (struct labeller){ config,
				{ config->host_root, catalog_create(retention),
				  census_create(config->rank_variables, retention, err),
				  throttles_create(cgroups_top(CGROUPS_CPU), retention) },
				.sees_kernel = sees_kernel() };
	if (l->books.census && (l->clerk = clerk_create(l->books, err)) &&
	    (!config->kubernetes ||
	     (l->kubernetes = kubernetes_create(config, l->books.catalog, state_dir, err))))
		return l;
	labeller_destroy(l);
	return NULL;
}

void labeller_destroy(struct labeller *l)
{
	if (!l)
		return;
	kubernetes_destroy(l->kubernetes);
	if (clerk_destroy(l->clerk)) {
		throttles_destroy(l->books.throttles);
		census_destroy(l->books.census);
		catalog_destroy(l->books.catalog);
	}
	free(l);
}

void labeller_note_process(struct labeller *l, int32_t pid, bool execed)
{
	if (execed)
		census_request(l->books.census, pid);
	else
		census_forget(l->books.census, pid);
}

void labeller_write_metrics(struct labeller *l, struct buf *out)
{
	struct catalog_stats catalog = catalog_stats(l->books.catalog);
	struct kubernetes_stats api = { 0 };
	if (l->kubernetes)
		api = kubernetes_stats(l->kubernetes);
	metrics_gauge(out, "perfsnap_agent_pods", "Pods whose names are known.",
		      (double)catalog.pods);
	metrics_counter(out, "perfsnap_agent_dropped_pods_total",
			"Times that a pod or container was too large, or found no room.",
			(double)(catalog.dropped + api.oversized));
	metrics_gauge(out, "perfsnap_agent_quota_cgroups",
		      "Cgroups under a CPU quota whose throttling is followed.",
		      (double)throttles_count_limited(l->books.throttles));
	if (!l->kubernetes)
		return;
	metrics_gauge(out, "perfsnap_agent_opted_out_pods", "Pods that have opted out.",
		      (double)catalog.denying_pods);
	metrics_gauge(out, "perfsnap_agent_kubernetes_up", "Whether the pods are being watched.",
		      api.state == KUBERNETES_CURRENT);
	metrics_counter(out, "perfsnap_agent_kubernetes_lists_total",
			"Complete lists of this node's pods.", (double)api.lists);
	metrics_counter(out, "perfsnap_agent_kubernetes_failures_total",
			"Lists and watches that failed.", (double)api.failures);
}
