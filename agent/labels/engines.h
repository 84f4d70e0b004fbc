// Learns the names and images of Docker's and Podman's containers from their files. Their sockets
// are left alone: one gives control of the machine.
#pragma once

#include "agent/labels/catalog.h"

#define ENGINES_MAX_FILE (16 * MIB)

typedef VEC(struct level) level_list;

// Puts in the catalog those of the containers that it finds. That may block.
void engines_look_up(const char *host_root, const level_list *wanted, struct catalog *catalog);
