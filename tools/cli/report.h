// Tells standard error what the reader of a profile should know.
#pragma once

#include "profile/profile.h"

// The first few on one line, or with `all` each on its own.
void report_notices(const struct profile *profile, bool all);
void report_losses(const struct profile *profile);
