// What the collector knows this node by. The caller owns each result.
#pragma once

#include <jansson.h>

#include "agent/config.h"

json_t *identity_labels(const struct config *config); // An object, with "host".
// A list of its IP addresses, which alerts often give in place of a name.
json_t *identity_addresses(void);
