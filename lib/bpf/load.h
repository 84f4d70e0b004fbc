// Loads one of our BPF objects, and explains a failure.
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"
#include "bpf/settings.h"

// `shared` is a loaded object whose maps it is to use, or NULL. NULL means *err is set.
struct bpf_object *load_open(const void *image, size_t size, const struct settings *settings,
			     const struct bpf_object *shared, struct error *err);
// Closes the object on failure.
bool load_finish(struct bpf_object *object, struct error *err);
