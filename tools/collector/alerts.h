// Turns Alertmanager's notifications into triggers. For one thread at a time.
#pragma once

#include "tools/collector/fleet.h"

struct alerts;

NEVER_NULL struct alerts *alerts_create(struct fleet *fleet, struct store *store);
void alerts_destroy(struct alerts *alerts); // Accepts NULL.

// Starts a trigger like `model` for each firing alert that is new, and appends a line about each
// alert to `report`. `ignored` is NULL, or labels' names with commas between. err->code is EINVAL,
// or EAGAIN if the notification should be sent again.
bool alerts_take(struct alerts *alerts, const struct buf *body, const struct fleet_request *model,
		 const char *ignored, struct buf *report, struct error *err);
