// The GPU APIs that can be traced, and the user's choice among their functions.
#pragma once

#include "base/options.h"
#include "bpf/calls_maps.h"

#define CHOICE_MAX_TERMS 256

// Functions of one domain in one library.
struct api {
	const char *domain;
	const char *library, *functions; // Globs, the first for a file's name.
	bool exported; // Otherwise they are linked into another library, and hidden there.
};

extern const struct api api_table[]; // It ends with a NULL domain.

struct term {
	char *glob;
	bool is_domain, excludes;
};

// All zeros chooses nothing.
struct choice {
	VEC(struct term) terms;
};

// Each item is a list of domains, names and globs, with commas between. A leading "-" excludes.
bool choice_init(struct choice *choice, const text_list *items, struct error *err);
void choice_deinit(struct choice *choice);

// Whether the library at this path may have a chosen function of the API.
bool choice_wants_api(const struct choice *choice, const struct api *api, const char *path);
bool choice_wants_library(const struct choice *choice, const char *path);
// Whether the term is the name of one function, which would be in that library.
bool choice_expects(const struct term *term, const char *path);
// The last term that matches decides.
struct calls_function choice_describe(const struct choice *choice, const struct api *api,
				      const char *name);
