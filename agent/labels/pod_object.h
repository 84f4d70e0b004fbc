// Reads a pod as the API server gives it.
#pragma once

#include <jansson.h>

#include "agent/labels/catalog.h"

// For a sieve: all that is read of a pod, and of the lists and events that hold pods.
extern const char *const pod_object_keys[];

// Puts it in the catalog, unless it has no UID or name. `chosen` is the keys of the labels to copy.
void pod_object_enter(const json_t *pod, bool deleted, const char *const *chosen,
		      struct catalog *catalog);
