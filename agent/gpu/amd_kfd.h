// Which processes compute on which AMD GPU, from the files of KFD, the driver's part for ROCm.
#pragma once

#include "agent/gpu/amd_sysfs.h"
#include "base/map.h"

#define AMD_KFD_MAX_NODES 512 // A GPU has one for each partition.
#define AMD_KFD_MAX_PROCESSES 4096
#define AMD_KFD_MAX_QUEUES 1024 // Of one process.

struct amd_kfd_node {
	uint32_t id; // KFD's own name for it.
	uint32_t card; // A position in the list of cards.
	uint32_t units; // Compute units; 0 if unknown.
};

// All zeros is one that has read nothing yet.
struct amd_kfd {
	VEC(struct amd_kfd_node) nodes;
	struct map holdings; // By pid, the nodes that it holds. Forgotten with the nodes.
	int64_t nodes_end; // They are read again then, as a GPU can be partitioned anew.
};

void amd_kfd_deinit(struct amd_kfd *kfd);
// Emits every process's readings. The host's devices must be the cards, in their order.
int32_t amd_kfd_read(struct amd_kfd *kfd, const amd_card_list *cards, struct perfsnap_host *host);

// Takes the text of a node's properties, and sets its card and units. False if it is on no card.
bool amd_kfd_parse_node(const char *text, const amd_card_list *cards, struct amd_kfd_node *node);
