// Makes a profile smaller by giving up detail. The weight of each function and thread stays.
#pragma once

#include "profile/profile.h"

// Samples that fall in one `step` from `origin` and differ in nothing else become one, at the time
// of the first. A series keeps its first reading in each step. A wait that lasted a step or more
// stays as it is; shorter ones become one of their mean length.
void coarsen_times(struct profile *profile, int64_t origin, int64_t step);

// Takes addresses and lines off the frames, so that a merge makes one of all in a function. Nothing
// may be added to the profile afterwards.
void coarsen_frames(struct profile *profile);
