// What an alert is about, as a selector.
#pragma once

#include <jansson.h>

#include "tools/collector/fleet.h"

// Appends nothing for an alert about no host or process in particular. Fails for one that names
// only a host that is not known. `ignored` is NULL, or labels' names with commas between.
bool alert_selector(struct fleet *fleet, json_t *labels, const char *ignored, struct buf *out,
		    struct error *err);
