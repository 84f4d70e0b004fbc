// Which inlined method an instruction belongs to. Without -XX:+DebugNonSafepoints the compilers say
// so only at calls, polls and traps.
#pragma once

#include "runtimes/hotspot/blob.h"

// The innermost scope that every path from `pc` is in when it next comes to such a place. So the
// thread is in it, or is bound to enter it. BLOB_NO_SCOPE stands for the blob's own method.
uint32_t inlining_infer(const struct blob *blob, uint64_t pc);
