// The cache of binaries: from a mapping and an offset in it to names and an unwind rule.
// It belongs to one thread at a time. Work goes in rounds, one for each recording.
#pragma once

#include "symbols/identify.h"

#define MODULES_MAX_SOURCES 65536 // Distinct mapped files. Further ones are "[unknown]".
#define MODULES_MAX_OPEN 2048 // Each holds up to three descriptors.
#define MODULES_KEEP_UNMAPPED MINUTE
#define MODULES_KEEP_IDLE (5 * MINUTE)

#define MODULES_ANONYMOUS "[anon]" // The path of code that is in no file.

// A file as recordings speak of it. All its mappings share one.
struct source {
	struct file_claim claim;
	bool is_file; // Not anonymous memory, the vdso or the like.
	bool pin_requested;
	uint32_t refs;
	uint32_t mark; // For the user of the cache.
	struct module *found, *missing; // The latest version of it, and a stand-in. Or NULL.
};

// What one mapping has been found to be of.
struct binding {
	struct source *source;
	struct module *module;
	int64_t time; // When it was mapped, on the recording's clock.
	uint32_t retry_round; // From this round on, look for the file before using the module.
};

struct modules_options {
	bool live, no_inline, confined;
	size_t budget; // Bytes for the parser and the cache together; 0 for the default.
	struct pins *pins; // Borrowed, or NULL.
	const char *symfs, *debuginfod_cache; // Borrowed, or NULL.
};

struct modules_stats {
	uint64_t open, bytes;
	uint64_t set_aside, timeouts;
	struct parser_stats parser;
};

struct modules;

struct modules *modules_create(const struct modules_options *options, struct error *err);
void modules_destroy(struct modules *modules); // Accepts NULL. Every binding must be gone.

// Returns the round's number.
uint32_t modules_begin_round(struct modules *modules, bool same_host, int64_t ended);
// Sets the image of the recording's vdso. Size 0 means that it is not known.
void modules_set_vdso(struct modules *modules, const void *image, size_t size);

// `claim->path` is as the kernel wrote it, " (deleted)" and all.
struct binding modules_bind(struct modules *modules, const struct file_claim *claim, int64_t time);
void binding_retain(const struct binding *binding); // For each copy.
void binding_release(const struct binding *binding);

static inline bool site_serves(const struct site *site, uint32_t round, bool want_rule)
{
	return site && (!want_rule || (site->flags & SITE_RULE_ASKED)) &&
	       (!(site->flags & SITE_PROVISIONAL) || site->round == round);
}

// The site if it is at hand, in binding->module. Otherwise call modules_look_up().
static inline struct site *binding_site(const struct binding *binding, uint32_t round,
					uint64_t offset, bool want_rule)
{
	if (binding->retry_round <= round)
		return NULL;
	struct site *site = sites_find(&binding->module->sites, offset);
	return site_serves(site, round, want_rule) ? site : NULL;
}

// Sites and modules last until the next modules_trim() or modules_begin_round().
NEVER_NULL struct site *modules_look_up(struct modules *modules, struct binding *binding,
					const struct witness *witness, uint64_t offset,
					bool want_rule);

// As module_look_up_many(), for a module that a binding has.
void modules_look_up_many(struct modules *modules, struct module *module, const uint64_t *offsets,
			  size_t count);
uint64_t modules_questions(const struct modules *modules); // About one address, to the parser.

// As binary_find_symbol(), in the file that binding->module is of afterwards.
uint64_t modules_find_symbol(struct modules *modules, struct binding *binding,
			     const struct witness *witness, const char *name);

struct parser *modules_parser(struct modules *modules); // For others to share.

// Brings the cache within its limits. It costs next to nothing when there is nothing to do.
void modules_trim(struct modules *modules);

// The folder in which perf keeps copies of the files that it recorded, or NULL.
const char *modules_perf_cache(const struct modules *modules);

struct modules_stats modules_stats(const struct modules *modules);
