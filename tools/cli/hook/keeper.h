// The process that watches over a private agent, and the folder that they share with the hook.
// Whoever changes the folder holds a flock() on it.
#pragma once

#include "base/error.h"

#define KEEPER_SOCKET "agent.sock"
#define KEEPER_LOG "agent.log"
#define KEEPER_ALIVE "keeper.lock" // The keeper holds a flock() on it.
#define KEEPER_HOLD_PREFIX "span-" // A file for each open span, whose mtime is its deadline.

// Forks a keeper that has nothing of the caller's open but `alive`, and returns once its agent is
// recording. The caller holds the lock on the folder, and has put a hold in it.
bool keeper_start(const char *folder, int alive, struct error *err);

bool keeper_is_held(const char *folder); // Whether any span's deadline is still to come.
void keeper_remove_folder(const char *folder);
