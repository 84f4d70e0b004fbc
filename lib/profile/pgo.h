// One binary's profile, for its compiler. Use them through output.h. docs/pgo.md has the rules.
#pragma once

#include "profile/writers.h"

output_writer pgo_write_go, pgo_write_clang;
