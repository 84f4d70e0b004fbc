// The GPUs that have a DRM render node, from /sys.
#pragma once

#include "base/vec.h"

struct drm_card {
	char address[48]; // On the PCI bus, or else the kernel's name for the device.
	char driver[32], vendor[32], model[96];
	char folder[64];
};

typedef VEC(struct drm_card) drm_card_list;

// Appends at most PERFSNAP_MAX_DEVICES, without their models. It does not enter a driver.
void drm_find_cards(drm_card_list *cards);
void drm_card_find_model(struct drm_card *card);
// The address of the device behind a node such as "renderD128", or false.
bool drm_node_address(const char *node, char *out, size_t capacity);
