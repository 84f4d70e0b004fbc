// The amdgpu driver's files in /sys: which GPUs there are, and the readings that ROCm SMI cannot
// give because it missed the GPU, crashes on the file, or is older than the driver.
#pragma once

#include "agent/gpu/amd_probes.h"
#include "base/vec.h"

struct amd_card {
	char address[16]; // On the PCI bus: "0000:c1:00.0".
	char folder[64];
};

typedef VEC(struct amd_card) amd_card_list;

// Appends at most PERFSNAP_MAX_DEVICES, in the order of their addresses. It does not enter the
// driver.
void amd_sysfs_find_cards(amd_card_list *cards);
// The product's name, or else its PCI device id.
void amd_sysfs_model(const struct amd_card *card, char *out, size_t capacity);
// `answers` must start as zeros.
int32_t amd_sysfs_read(const struct amd_card *card, enum amd_probe probe, double answers[2]);

// The files that gave a probe's answers, so that they can be read again without a search.
struct amd_route {
	size_t count;
	char files[ARRAY_SIZE(amd_ecc_blocks)][40]; // Below the card's folder.
};

// As amd_sysfs_read(), and sets the route.
int32_t amd_sysfs_trace(const struct amd_card *card, enum amd_probe probe, double answers[2],
			struct amd_route *route);
// As amd_sysfs_read(), from the route's files. `folder` is a descriptor of the card's.
int32_t amd_sysfs_follow(int folder, const struct amd_route *route, enum amd_probe probe,
			 double answers[2]);

// Takes the contents of a probe's file, with a NUL after them, and adds to the answers.
int32_t amd_sysfs_parse(enum amd_probe probe, const char *text, size_t size, double answers[2]);
