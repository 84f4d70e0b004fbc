// The parts of a store.
#pragma once

#include "tools/collector/store/intake.h"

struct store {
	struct store_config config;
	struct engine *engine;
	struct library *library;
	struct roller *roller;
	struct intake *intake;
	_Atomic int64_t snapshots_read, rollups_read;
};
