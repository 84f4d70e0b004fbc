#include "symbols/modules.h"

#include <sys/resource.h>

#include "base/text.h"
#include "symbols/debug_files.h"
#include "symbols/pins.h"
#include "symbols/system.h"

#define LIVE_BUDGET (48 * MIB)
#define OFFLINE_BUDGET (3 * GIB)
#define MAX_VARIANTS 256
#define ROUNDS_BETWEEN_SEARCHES 6
#define NEVER UINT32_MAX

struct modules {
	struct workshop shop;
	struct origin origin;
	struct opener *own_opener;
	char *perf_cache;
	struct map sources; // By a hash of the claim.
	struct source *unknown, *vdso;
	VEC(struct module *) all;
	size_t bytes, budget;
	size_t open, max_open; // `open` may be too high, until the next sweep.
	size_t sources_at_sweep;
	uint64_t own_root;
	int64_t now;
	struct buf vdso_image, scratch;
};

static struct module *adopt(struct modules *m, struct module *module)
{
	vec_push(&m->all, module);
	module->used = m->now;
	m->open += module->file.fd >= 0;
	return module;
}

// Sets a counted reference. Modules are freed only by a sweep.
static void refer(struct module **slot, struct module *module)
{
	if (module)
		module->refs++;
	if (*slot)
		(*slot)->refs--;
	*slot = module;
}

static struct source *source_create(const struct file_claim *claim, bool is_file)
{
	size_t size = strlen(claim->path) + 1;
	struct source *source = mem_zeroed(1, sizeof(*source) + size);
	*source = (struct source){ *claim, is_file };
	source->claim.path = memcpy(source + 1, claim->path, size);
	return source;
}

static void source_destroy(struct source *source)
{
	if (!source)
		return;
	refer(&source->found, NULL);
	refer(&source->missing, NULL);
	free(source);
}

static size_t descriptors_to_spare(void)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur / 2;
}

struct modules *modules_create(const struct modules_options *options, struct error *err)
{
	struct modules *m = mem_zeroed(1, sizeof(*m));
	size_t budget = options->budget ? options->budget
			: options->live ? LIVE_BUDGET
					: OFFLINE_BUDGET;
	m->budget = budget / 3;
	m->max_open = MAX(MIN(MODULES_MAX_OPEN, descriptors_to_spare() / 3), 8);
	m->origin.pins = options->pins;
	m->own_root = locate_root_key(0);
	m->unknown = source_create(&(struct file_claim){ .path = "[unknown]" }, false);
	m->vdso = source_create(&(struct file_claim){ .path = "[vdso]" }, false);
	const char *home = getenv("HOME");
	if (!options->live && home && *home)
		m->perf_cache = mem_printf("%s/.debug", home);

	struct workshop *shop = &m->shop;
	shop->live = options->live;
	shop->no_inline = options->no_inline;
	shop->symfs = options->symfs;
	shop->perf_cache = m->perf_cache;
	if (!options->live || options->debuginfod_cache)
		shop->fetcher = debuginfod_create(options->debuginfod_cache);
	shop->parser = parser_create(
		&(struct parser_options){ options->confined, budget - m->budget }, err);
	if (shop->parser && !options->pins)
		m->own_opener = opener_create(err);
	shop->finder.opener = options->pins ? pins_opener(options->pins) : m->own_opener;
	if (shop->parser && shop->finder.opener)
		return m;
	modules_destroy(m);
	return NULL;
}

void modules_destroy(struct modules *m)
{
	if (!m)
		return;
	map_each(slot, &m->sources)
		source_destroy((struct source *)(uintptr_t)slot->value);
	source_destroy(m->unknown);
	source_destroy(m->vdso);
	vec_each(module, &m->all)
		module_destroy(*module, &m->shop);
	parser_destroy(m->shop.parser);
	debuginfod_destroy(m->shop.fetcher);
	opener_destroy(m->own_opener);
	map_deinit(&m->sources);
	vec_free(&m->all);
	buf_deinit(&m->vdso_image);
	buf_deinit(&m->scratch);
	free(m->perf_cache);
	free(m);
}

static void drop_variants(struct module *module)
{
	map_each(slot, &module->variants) {
		struct module *variant = (struct module *)(uintptr_t)slot->value;
		variant->refs -= variant != module;
	}
	map_deinit(&module->variants);
}

static void retire(struct modules *m, struct module *module)
{
	module_close(module, &m->shop);
	sites_clear(&module->sites);
	drop_variants(module);
}

static void sweep_sources(struct modules *m)
{
	bool crowded = m->sources.count >= MODULES_MAX_SOURCES / 2;
	VEC(struct map_slot) unused = { 0 };
	map_each(slot, &m->sources) {
		const struct source *source = (const struct source *)(uintptr_t)slot->value;
		if (!source->refs && (crowded || !source->found || source->found->file.fd < 0 ||
				      source->found->used < m->now - MODULES_KEEP_UNMAPPED))
			vec_push(&unused, *slot);
	}
	vec_each(slot, &unused) {
		map_remove(&m->sources, slot->key);
		source_destroy((struct source *)(uintptr_t)slot->value);
	}
	vec_free(&unused);
	m->sources_at_sweep = m->sources.count;
}

static int latest_first(const void *a, const void *b)
{
	return COMPARE((*(struct module *const *)b)->used, (*(struct module *const *)a)->used);
}

// It leaves a quarter of each limit free, so as not to be needed again at once.
static void sweep(struct modules *m)
{
	sweep_sources(m);
	vec_sort(&m->all, latest_first);
	size_t kept = 0;
	m->bytes = m->open = 0;
	vec_each(slot, &m->all) {
		struct module *module = *slot;
		if (!module->refs) {
			drop_variants(module);
			module_destroy(module, &m->shop);
			continue;
		}
		if (module->file.fd >= 0 &&
		    (module->used < m->now - MODULES_KEEP_IDLE || m->open >= m->max_open / 4 * 3))
			retire(m, module);
		if (m->bytes + sites_bytes(&module->sites) > m->budget / 4 * 3)
			sites_clear(&module->sites);
		m->bytes += sites_bytes(&module->sites);
		m->open += module->file.fd >= 0;
		m->all.items[kept++] = module;
	}
	m->all.count = kept;
}

void modules_trim(struct modules *m)
{
	if (m->bytes > m->budget || m->open > m->max_open ||
	    m->sources.count > m->sources_at_sweep + MODULES_MAX_SOURCES / 16)
		sweep(m);
}

uint32_t modules_begin_round(struct modules *m, bool same_host, int64_t ended)
{
	m->origin.same_host = same_host;
	m->origin.ended = ended;
	m->shop.spent = 0;
	vec_each(module, &m->all) {
		if ((*module)->sites.touched)
			(*module)->used = m->now;
		(*module)->sites.touched = false;
	}
	m->now = clock_monotonic();
	// Its mappings will open it again, and find the debug file then.
	if (debuginfod_poll(m->shop.fetcher))
		vec_each(module, &m->all)
			if ((*module)->file.fd >= 0 && debug_files_have_arrived(*module, &m->shop))
				retire(m, *module);
	sweep(m);
	return ++m->shop.round;
}

void modules_set_vdso(struct modules *m, const void *image, size_t size)
{
	if (size != m->vdso_image.size || (size && memcmp(image, m->vdso_image.data, size) != 0))
		refer(&m->vdso->found, NULL);
	m->vdso_image.size = 0;
	buf_append(&m->vdso_image, image, size);
}

static bool is_anonymous(const char *path)
{
	static const char *const prefixes[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
						"[anon",  "[heap]",    "[stack" };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (text_starts_with(path, prefixes[i]))
			return true;
	return !*path;
}

static struct source *find_source(struct modules *m, struct file_claim claim)
{
	if (strcmp(claim.path, "[vdso]") == 0)
		return m->vdso;
	if (is_anonymous(claim.path))
		claim = (struct file_claim){ .path = MODULES_ANONYMOUS };
	size_t length = claim_path_length(claim.path);
	if (claim.path[length])
		claim.listed_id.size = 0;
	struct buf *text = &m->scratch;
	text->size = 0;
	buf_append(text, claim.path, length);
	buf_append(text, "", 1);
	buf_append(text, &(uint64_t){ claim_key(&claim) }, sizeof(uint64_t));
	buf_append(text, claim_build_id(&claim)->bytes, claim_build_id(&claim)->size);
	uint64_t key = hash_bytes(text->data, text->size);
	struct source *source = map_get_pointer(&m->sources, key);
	if (source || m->sources.count >= MODULES_MAX_SOURCES)
		return source ? source : m->unknown;
	claim.path = (const char *)text->data;
	source = source_create(&claim, *claim.path == '/');
	map_put_pointer(&m->sources, key, source);
	return source;
}

struct binding modules_bind(struct modules *m, const struct file_claim *claim, int64_t time)
{
	struct binding binding = { find_source(m, *claim), .time = time };
	binding_retain(&binding);
	return binding;
}

void binding_retain(const struct binding *binding)
{
	binding->source->refs++;
	if (binding->module)
		binding->module->refs++;
}

void binding_release(const struct binding *binding)
{
	binding->source->refs--;
	if (binding->module)
		binding->module->refs--;
}

static struct module *open_vdso(struct modules *m)
{
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	SCOPED(fd_release) int fd = system_memory_file(m->vdso_image.data, m->vdso_image.size);
	struct located file = { fd, .since = INT64_MIN };
	if (fd < 0 || !locate_state(fd, &file.state) ||
	    !finder_reopen(&m->shop.finder, file.state.device, &file, &found))
		return NULL;
	struct module *module = module_open(&m->shop, "[vdso]", &found);
	if (module)
		debug_files_from_host(module, &m->shop);
	return module;
}

static struct module *find_base(struct modules *m, struct source *source,
				const struct witness *witness)
{
	// A 32-bit process has a vdso of its own kind.
	bool vdso = source == m->vdso && witness->end > UINT32_MAX && m->vdso_image.size;
	if (!vdso && !source->is_file)
		return NULL;
	struct module *known =
		source->found && module_is_current(source->found, &m->shop) ? source->found : NULL;
	bool fits = known && known->file.since <= witness->time;
	if (fits && (m->shop.symfs || !claim_is_ambiguous(&source->claim, &known->file)))
		return known;
	struct module *module =
		vdso ? open_vdso(m)
		     : identify_file(&m->shop, &m->origin, &source->claim, witness, known);
	if (module && module != known)
		refer(&source->found, adopt(m, module));
	return module || !fits ? module : known;
}

static struct module *find_variant(struct modules *m, struct module *base,
				   const struct witness *witness)
{
	if ((!base->wants_debug && !base->wants_alt) || !m->origin.same_host)
		return base;
	int32_t tid = locate_living_thread(witness->tid);
	uint64_t root = tid > 0 ? locate_root_key(tid) : 0;
	if (!root && witness->ancestor > 1) {
		tid = witness->ancestor;
		root = locate_root_key(tid);
	}
	if (!root || root == m->own_root)
		return base;
	struct module *variant = map_get_pointer(&base->variants, root);
	if (variant && module_is_current(variant, &m->shop))
		return variant;
	if (variant || base->variants.count == MAX_VARIANTS)
		drop_variants(base);
	variant = debug_files_from_root(base, &m->shop, tid, root);
	if (variant)
		adopt(m, variant)->refs++;
	map_put_pointer(&base->variants, root, variant ? variant : base);
	return variant ? variant : base;
}

static void find_module(struct modules *m, struct binding *binding, const struct witness *witness)
{
	struct source *source = binding->source;
	uint64_t timeouts = m->shop.finder.timeouts;
	bool hopeless = source->missing && !m->origin.same_host && source->is_file;
	struct module *base = hopeless ? NULL : find_base(m, source, witness);
	if (base) {
		refer(&binding->module, find_variant(m, base, witness));
		binding->retry_round = NEVER;
		return;
	}
	if (!source->missing)
		refer(&source->missing,
		      adopt(m, module_create(source->claim.path, claim_build_id(&source->claim))));
	if (!binding->module) // One that has closed still has the names that it learned.
		refer(&binding->module, source->missing);
	// A file that has just changed may serve the samples that come after the change.
	bool soon = !binding->retry_round || binding->retry_round == NEVER ||
		    m->shop.finder.timeouts > timeouts;
	binding->retry_round = m->shop.round + (soon ? 1 : ROUNDS_BETWEEN_SEARCHES);
}

static struct module *current_module(struct modules *m, struct binding *binding,
				     const struct witness *witness)
{
	if (binding->retry_round <= m->shop.round ||
	    (binding->retry_round == NEVER && !module_is_current(binding->module, &m->shop)))
		find_module(m, binding, witness);
	return binding->module;
}

uint64_t modules_find_symbol(struct modules *m, struct binding *binding,
			     const struct witness *witness, const char *name)
{
	return module_find_symbol(current_module(m, binding, witness), &m->shop, name);
}

struct site *modules_look_up(struct modules *m, struct binding *binding,
			     const struct witness *witness, uint64_t offset, bool want_rule)
{
	struct module *module = current_module(m, binding, witness);
	if (module == binding->source->missing && !binding->source->is_file)
		offset = 0; // Such addresses would mean nothing to anyone.
	struct site *site = sites_find(&module->sites, offset);
	if (site_serves(site, m->shop.round, want_rule))
		return site;
	size_t before = sites_bytes(&module->sites);
	site = module_look_up(module, &m->shop, offset, want_rule);
	m->bytes += sites_bytes(&module->sites) - before;
	module->used = ++m->now;
	return site;
}

void modules_look_up_many(struct modules *m, struct module *module, const uint64_t *offsets,
			  size_t count)
{
	size_t before = sites_bytes(&module->sites);
	module_look_up_many(module, &m->shop, offsets, count);
	m->bytes += sites_bytes(&module->sites) - before;
	module->used = ++m->now;
}

uint64_t modules_questions(const struct modules *m)
{
	return m->shop.questions;
}

const char *modules_perf_cache(const struct modules *m)
{
	return m->perf_cache;
}

struct modules_stats modules_stats(const struct modules *m)
{
	return (struct modules_stats){ m->open, m->bytes, m->shop.set_aside,
				       m->shop.finder.timeouts, parser_stats(m->shop.parser) };
}

struct parser *modules_parser(struct modules *m)
{
	return m->shop.parser;
}
