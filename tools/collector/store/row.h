// What an engine is told about a snapshot.
#pragma once

#include "tools/collector/store/engine.h"

// All but its dictionary and data. The texts are the snapshot's.
struct engine_snapshot row_describe(const struct profile *snapshot, size_t bytes, int64_t now);
