// Loads libcurl only for the commands that use the network. Linked in the usual way, it and the
// thirty libraries that it needs would take most of every command's start-up, `hook start`'s too.
#pragma once

#include "base/error.h"

// Call it before anything in lib/net.
bool libcurl_load(struct error *err);
