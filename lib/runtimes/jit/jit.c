#include "runtimes/runtime.h"

const struct runtime_ops jit_ops = { 0 };
