// Remembers which pods have opted out, so that an agent that starts while the API is away still
// leaves them alone.
#pragma once

#include "agent/labels/catalog.h"

// Set `dir`, which is borrowed, and leave the rest zero.
struct denials {
	int dir;
	struct buf saved;
};

void denials_deinit(struct denials *denials);
void denials_load(struct denials *denials, struct catalog *catalog);
void denials_save(struct denials *denials, struct catalog *catalog); // If they have changed.
