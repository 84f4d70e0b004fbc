// Learns the names of pods and containers from the links that the kubelet keeps to their logs.
#pragma once

#include "agent/labels/catalog.h"

#define LOGS_MAX_LINKS 16384

// Set `path`, which is borrowed, and leave the rest zero.
struct logs {
	const char *path;
	int64_t changed; // The folder's time at the last reading that can be trusted to be
			 // complete.
};

// Reads the folder if it has changed. That may block.
void logs_refresh(struct logs *logs, struct catalog *catalog);

// Takes a link "POD_NAMESPACE_CONTAINER-ID.log" to ".../NAMESPACE_POD_UID/CONTAINER/0.log", and
// changes both texts. Any other is passed over.
void logs_enter(char *link, char *target, struct catalog *catalog);
