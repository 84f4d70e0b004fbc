// Turns an unpacked Snapshot message into a profile, checking every reference.
#pragma once

#include "profile/profile.h"
#include "snapshot.pb-c.h"

// About how much memory the profile will take.
size_t snapshot_message_cost(const Perfsnap__Snapshot *message);

// Without `indexed`, it is as from snapshot_decode_unindexed().
struct profile *snapshot_message_read(const Perfsnap__Snapshot *message, bool indexed,
				      struct error *err);
