// Keeps the catalog up to date with this node's pods, by a list and a watch, on a thread of its
// own.
#pragma once

#include "agent/labels/catalog.h"
#include "agent/labels/config.h"

enum kubernetes_state {
	KUBERNETES_STARTING, // The first list has neither come nor failed.
	KUBERNETES_CURRENT,
	KUBERNETES_AWAY,
};

struct kubernetes_stats {
	enum kubernetes_state state;
	uint64_t lists, failures, oversized;
};

struct kubernetes;

// It borrows all three. A server that cannot be reached is not an error here.
struct kubernetes *kubernetes_create(const struct labels_config *config, struct catalog *catalog,
				     int state_dir, struct error *err);
void kubernetes_destroy(struct kubernetes *kubernetes); // Accepts NULL.

struct kubernetes_stats kubernetes_stats(struct kubernetes *kubernetes); // From any thread.
