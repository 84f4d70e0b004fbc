#include "runtimes/runtime.h"

const struct runtime_ops hotspot_ops = { 0 };
