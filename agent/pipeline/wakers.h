// A wait names its waker, which --include and --exclude may have meant to keep back.
#pragma once

#include "profile/profile.h"

// Takes the waker off each wait whose waker's process has no samples in the profile.
void wakers_hide_absent(struct profile *profile);
