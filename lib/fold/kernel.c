#include "fold/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/text.h"
#include "symbols/identify.h"
#include "symbols/kallsyms.h"
#include "symbols/system.h"

#define CORE_PREFIX "[kernel.kallsyms]"

static void drop_changes(struct kernel *kernel)
{
	vec_each(change, &kernel->changes)
		free(change->name);
	vec_free(&kernel->changes);
}

void kernel_forget_symbols(struct kernel *kernel)
{
	drop_changes(kernel);
	kernel->standing_in = false;
	sites_deinit(&kernel->sites);
	kallsyms_destroy(kernel->table);
	kernel->table = NULL;
	kernel->table_tried = false;
}

void kernel_reset(struct kernel *kernel)
{
	kernel_forget_symbols(kernel);
	vec_free(&kernel->modules);
	buf_deinit(&kernel->saved_symbols);
	buf_deinit(&kernel->saved_modules);
	buf_deinit(&kernel->live_modules);
	*kernel = (struct kernel){ kernel->live, kernel->kallsyms_path, kernel->perf_cache };
}

bool kernel_is_ours(const struct kernel *kernel)
{
	if (kernel->live)
		return true;
	struct build_id ours = system_kernel_id();
	if (kernel->build_id.size && ours.size)
		return build_id_matches(&kernel->build_id, &ours);
	return kernel->same_release && kernel->same_host;
}

void kernel_begin_round(struct kernel *kernel)
{
	if (sites_bytes(&kernel->sites) > KERNEL_MAX_CACHE_BYTES)
		sites_clear(&kernel->sites);
	if (!kernel->live || !kernel->table)
		return;
	SCOPED(buf_deinit) struct buf modules = { 0 };
	system_append_modules(&modules);
	if (strcmp(buf_text(&modules), buf_text(&kernel->live_modules)) != 0)
		kernel_forget_symbols(kernel);
}

// Takes fd.
static void read_table(struct kernel *kernel, int fd, const char *modules)
{
	SCOPED(fd_release) int held = fd;
	struct error err = { 0 };
	if (held >= 0)
		kernel->table = kallsyms_create(held, modules, &err);
	if (err.code == EPERM)
		kernel->problem = "kernel frames have no names, as the kernel hides its addresses. "
				  "They need CAP_SYSLOG, and kernel.kptr_restrict below 2";
}

static void read_own_table(struct kernel *kernel)
{
	kernel->live_modules.size = 0;
	system_append_modules(&kernel->live_modules);
	read_table(kernel, open("/proc/kallsyms", O_RDONLY | O_CLOEXEC),
		   buf_text(&kernel->live_modules));
}

static void read_cached_table(struct kernel *kernel)
{
	const char *id = kernel->sites.build_id;
	if (!kernel->perf_cache || !*id || !kernel->anchor)
		return;
	SCOPED(mem_release)
	char *path = mem_printf("%s/.build-id/%.2s/%s/kallsyms", kernel->perf_cache, id, id + 2);
	read_table(kernel, open(path, O_RDONLY | O_CLOEXEC), NULL);
}

static void align_table(struct kernel *kernel)
{
	uint64_t anchor = kallsyms_anchor(kernel->table, kernel->anchor_name);
	kernel->shift = anchor && kernel->anchor ? anchor - kernel->anchor : 0;
	kernel->core_only |= kernel->shift != 0;
}

static void change_table(struct kernel *kernel, uint64_t address, uint32_t size, const char *name)
{
	if (!kernel->table || kernel->core_only)
		return;
	if (name)
		kallsyms_add(kernel->table, address, size, name);
	else
		kallsyms_remove(kernel->table, address);
}

// The sites so far are all of the kernel proper, and stay right.
static void replace_stand_in(struct kernel *kernel)
{
	struct kallsyms *copy = kernel->table;
	kernel->table = NULL;
	kernel->standing_in = false;
	read_own_table(kernel);
	if (kernel->table) {
		kallsyms_destroy(copy);
		kernel->core_only = false;
		align_table(kernel);
	} else {
		kernel->table = copy;
	}
	vec_each(change, &kernel->changes)
		change_table(kernel, change->address, change->size, change->name);
	drop_changes(kernel);
}

static void load(struct kernel *kernel)
{
	kernel->table_tried = true;
	kernel->core_only = false;
	kernel->problem =
		"kernel frames have no names, as this is not the kernel that was recorded. "
		"Give a copy of its /proc/kallsyms to --kallsyms";
	if (kernel->live)
		kernel->build_id = system_kernel_id();
	sites_describe(&kernel->sites, "[kernel]", &kernel->build_id);
	if (kernel->kallsyms_path) {
		kernel->problem = "kernel frames have no names, as --kallsyms has no symbols";
		read_table(kernel, open(kernel->kallsyms_path, O_RDONLY | O_CLOEXEC), NULL);
	} else if (kernel->saved_symbols.size) {
		read_table(
			kernel,
			system_memory_file(kernel->saved_symbols.data, kernel->saved_symbols.size),
			buf_text(&kernel->saved_modules));
	} else if (kernel->live) {
		kernel->problem = "kernel frames have no names, as /proc/kallsyms cannot be read";
		read_own_table(kernel);
	} else {
		bool ours = kernel_is_ours(kernel) && (kernel->same_boot || kernel->anchor);
		read_cached_table(kernel);
		kernel->standing_in = kernel->table && ours && kernel->same_boot;
		kernel->core_only = kernel->table || !kernel->same_boot;
		if (ours && !kernel->table)
			read_own_table(kernel);
	}
	if (!kernel->table)
		return;
	kernel->problem = NULL;
	align_table(kernel);
}

void kernel_map(struct kernel *kernel, const struct perf_mapping *mapping)
{
	if (text_starts_with(mapping->path, CORE_PREFIX)) {
		if (kernel->anchor != mapping->offset)
			kernel_forget_symbols(kernel);
		text_copy(kernel->anchor_name, sizeof(kernel->anchor_name),
			  mapping->path + strlen(CORE_PREFIX));
		kernel->anchor = mapping->offset;
		if (mapping->build_id.size)
			kernel->build_id = build_id_from_perf(&mapping->build_id);
		return;
	}
	struct kernel_module module = { mapping->start, mapping->end };
	const char *slash = strrchr(mapping->path, '/'), *name = slash ? slash + 1 : mapping->path;
	name += *name == '[';
	snprintf(module.name, sizeof(module.name), "[%.*s]", (int)MIN(strcspn(name, ".]"), 60),
		 name);
	vec_each(known, &kernel->modules) {
		if (known->start == module.start) {
			*known = module;
			return;
		}
	}
	if (kernel->modules.count < KERNEL_MAX_MODULES && !kernel->live)
		vec_push(&kernel->modules, module);
}

void kernel_change_symbol(struct kernel *kernel, const struct perf_ksymbol *symbol)
{
	if (!kernel->table_tried)
		load(kernel);
	const char *name = symbol->removed ? NULL : symbol->name;
	if (kernel->standing_in && kernel->changes.count == KERNEL_MAX_CHANGES)
		replace_stand_in(kernel);
	if (kernel->standing_in) {
		vec_push(&kernel->changes,
			 (struct kernel_change){ symbol->address, symbol->size,
						 name ? mem_printf("%.512s", name) : NULL });
		return;
	}
	change_table(kernel, symbol->address, symbol->size, name);
	sites_clear(&kernel->sites);
}

static bool find_symbol(struct kernel *kernel, uint64_t address, struct kernel_symbol *symbol)
{
	return kernel->table && kallsyms_find(kernel->table, address + kernel->shift, symbol) &&
	       !(symbol->module && kernel->core_only);
}

struct site *kernel_look_up(struct kernel *kernel, uint64_t address)
{
	if (!kernel->table_tried)
		load(kernel);
	struct sites *sites = &kernel->sites;
	struct site *site = sites_add(sites, address, 0, NULL);
	struct kernel_symbol symbol = { 0 };
	bool found = find_symbol(kernel, address, &symbol);
	if (!found && kernel->standing_in) {
		replace_stand_in(kernel);
		found = find_symbol(kernel, address, &symbol);
	}
	if (found) {
		site->frames[0].name = sites_text(sites, symbol.name);
		if (symbol.module) {
			SCOPED(mem_release) char *owner = mem_printf("[%s]", symbol.module);
			site->owner = sites_text(sites, owner);
			return site;
		}
		// An offset, because addresses would tell every reader where the kernel lies.
		uint64_t text = kallsyms_anchor(kernel->table, "_text");
		site->address = text ? address + kernel->shift - text : 0;
		site->flags = SITE_FILE_OFFSET;
		return site;
	}
	vec_each(module, &kernel->modules)
		if (address >= module->start && address < module->end)
			site->owner = sites_text(sites, module->name);
	if (!site->owner && kernel->anchor && address >= kernel->anchor && !kernel->live) {
		site->address = address - kernel->anchor;
		site->flags = SITE_FILE_OFFSET;
	}
	return site;
}

size_t kernel_bytes(const struct kernel *kernel)
{
	return sites_bytes(&kernel->sites) + (kernel->table ? kallsyms_bytes(kernel->table) : 0);
}
