#include "runtimes/runtime.h"

const struct runtime_ops python_ops = { 0 };
