// What is read out of the store: each is as the function of gpu.h with the like name.
#pragma once

#include "agent/gpu/store.h"

void gpu_report_drain(struct gpu_store *store, int64_t end, int64_t wall_offset,
		      struct profile *profile);
void gpu_report_peek(const struct gpu_store *store, int64_t end, int64_t wall_offset,
		     struct profile *profile);
bool gpu_report_utilization(const struct gpu_store *store, int64_t now, double *least,
			    double *most);
void gpu_report_holders(const struct gpu_store *store, int64_t now, gpu_pid_list *out);
// Leaves out the series that have had no reading lately.
void gpu_report_metrics(const struct gpu_store *store, int64_t now, struct buf *out);
