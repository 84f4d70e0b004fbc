// Takes triggers and pauses from the collector, over connections that the agent opens: one thread
// polls for orders, and another sends the answers. docs/fleet.md describes what passes.
#pragma once

#include "agent/config.h"
#include "agent/trigger/trigger.h"
#include "agent/uplink/pause.h"

struct uplink;

// Without a collector, or with --no-uplink, it does nothing. The arguments are borrowed.
struct uplink *uplink_create(const struct config *config, struct trigger *trigger,
			     struct pause *pause, struct error *err);
// Accepts NULL. Only once the trigger has answered all it will. Answers that wait get a moment to
// be sent.
void uplink_destroy(struct uplink *uplink);

void uplink_write_metrics(const struct uplink *uplink, struct buf *out);
