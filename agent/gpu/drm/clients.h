// The open descriptors of DRM devices, and what their drivers last said of each.
#pragma once

#include "agent/gpu/drm/cards.h"
#include "agent/gpu/drm/fdinfo.h"

#define DRM_MAX_CLIENTS 4096
#define DRM_MAX_CLIENTS_OF_PROCESS 64

struct drm_client {
	uint32_t pid;
	int fd;
	char node[16]; // "renderD128", or the primary node, "card0".
	uint32_t card; // A position in the list of cards.
	int64_t read_at; // 0 until it has been read.
	struct drm_usage usage;
	bool has_shares; // It has been read twice.
	double shares[DRM_MAX_ENGINES]; // Of usage.engines.
};

// All zeros but `cards` is an empty one.
struct drm_clients {
	const drm_card_list *cards;
	VEC(struct drm_client) list;
	bool overflowed; // For the caller to clear.
};

// Adds those of a process's descriptors that are not known yet.
void drm_clients_look(struct drm_clients *clients, uint32_t pid);
// Reads them all, and forgets those that were closed.
void drm_clients_read(struct drm_clients *clients);
