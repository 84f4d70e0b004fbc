#include "runtimes/hotspot/jvm.h"

#include <errno.h>
#include <stdio.h>

#define RECENT_ROUNDS 4
#define NATIVE_ONLY "; its Java frames have no names"

// False if the JVM cannot be read now.
static bool can_run(const struct jvm *jvm)
{
	return jvm->probe && jvm->spent < JVM_READ_TIME && jvm->all->waited < JVMS_WAIT_TIME;
}

static bool run(struct jvm *jvm, enum probe_task task)
{
	int64_t start = clock_monotonic();
	if (!probe_run(jvm->probe, pins_opener(jvm->all->host->pins), task)) {
		jvm->probe = NULL;
		jvm->tried = jvm->all->round;
		snprintf(jvm->notice, sizeof(jvm->notice),
			 "the memory of a JVM did not answer in time" NATIVE_ONLY);
	} else if (jvm->probe->peek.ended) {
		probe_destroy(jvm->probe);
		jvm->probe = NULL;
		jvm->ended = true;
	}
	jvm->spent += jvm->probe ? jvm->probe->spent : 0;
	jvm->all->waited += clock_monotonic() - start;
	return jvm->probe;
}

// The position of the first blob that ends after the address.
static size_t search(const struct jvm *jvm, uint64_t address)
{
	size_t low = 0, high = jvm->blobs.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (jvm->blobs.items[middle]->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void retire(struct jvm *jvm, size_t at)
{
	vec_push(&jvm->retired, jvm->blobs.items[at]);
	vec_remove(&jvm->blobs, at, 1);
}

static void drop_method(struct jvm *jvm, struct method *method)
{
	if (method && method->refs == 1)
		jvm->all->bytes -= method->cached.bytes;
	method_release(method);
}

// Keeps the blobs that were used in or after a round.
static void sweep_blobs(struct jvm *jvm, blob_list *blobs, uint32_t since)
{
	size_t kept = 0;
	vec_each(blob, blobs) {
		if ((*blob)->cached.used >= since) {
			blobs->items[kept++] = *blob;
			continue;
		}
		jvm->all->bytes -= (*blob)->cached.bytes;
		vec_each(entry, &(*blob)->methods)
			drop_method(jvm, entry->method);
		(*blob)->methods.count = 0;
		blob_destroy(*blob);
	}
	blobs->count = kept;
}

static void sweep(struct jvm *jvm, uint32_t since)
{
	sweep_blobs(jvm, &jvm->blobs, since);
	sweep_blobs(jvm, &jvm->retired, since);
	struct map kept = { 0 };
	map_each(slot, &jvm->methods) {
		struct method *method = (void *)(uintptr_t)slot->value;
		if (method->refs > 1 || method->cached.used >= since)
			map_put_pointer(&kept, slot->key, method);
		else
			drop_method(jvm, method);
	}
	map_deinit(&jvm->methods);
	jvm->methods = kept;
}

static void make_room(struct jvms *jvms)
{
	if (jvms->bytes <= JVMS_CACHE_BYTES)
		return;
	uint32_t round = jvms->round;
	uint32_t steps[] = { round - MIN(round, 64), round - MIN(round, 8), round, UINT32_MAX };
	for (size_t i = 0; i < ARRAY_SIZE(steps) && jvms->bytes > JVMS_CACHE_BYTES / 4 * 3; i++)
		map_each(slot, &jvms->by_pid)
			sweep((void *)(uintptr_t)slot->value, steps[i]);
}

typedef VEC(struct cached *) cached_list;

// Marks as checked those whose seals hold. False if that could not be found out.
static bool check(struct jvm *jvm, struct cached **items, size_t count)
{
	if (!can_run(jvm))
		return false;
	vec_reserve(&jvm->probe->checks, count);
	jvm->probe->checks.count = count;
	for (size_t i = 0; i < count; i++)
		memcpy(jvm->probe->checks.items[i].seals, items[i]->seals, sizeof(items[i]->seals));
	if (!run(jvm, PROBE_SEALS))
		return false;
	for (size_t i = 0; i < count; i++)
		if (jvm->probe->checks.items[i].holds)
			items[i]->checked = jvm->all->round;
	vec_free(&jvm->probe->checks);
	return true;
}

// What was just used will be again, and one call for all of it costs much less than one for each.
static void check_recent(struct jvm *jvm)
{
	uint32_t since = jvm->checked - MIN(jvm->checked, RECENT_ROUNDS);
	jvm->checked = jvm->all->round;
	cached_list recent = { 0 };
	vec_each(blob, &jvm->blobs)
		if ((*blob)->cached.used >= since)
			vec_push(&recent, &(*blob)->cached);
	map_each(slot, &jvm->methods) {
		struct method *method = (void *)(uintptr_t)slot->value;
		if (method->cached.used && method->cached.used >= since)
			vec_push(&recent, &method->cached);
	}
	if (recent.count)
		check(jvm, recent.items, recent.count);
	vec_free(&recent);
}

static bool is_current(const struct jvm *jvm, const struct cached *cached)
{
	return jvm->ended || cached->checked == jvm->all->round;
}

static struct method *current_method(struct jvm *jvm, uint64_t address)
{
	struct method *method = map_get_pointer(&jvm->methods, address);
	return method && is_current(jvm, &method->cached) ? method : NULL;
}

static bool is_same_method(const struct method *a, const struct method *b)
{
	return a->code == b->code && a->line_count == b->line_count &&
	       !memcmp(a->cached.seals, b->cached.seals, sizeof(a->cached.seals)) &&
	       !memcmp(a->lines, b->lines, a->line_count * sizeof(*a->lines)) &&
	       !strcmp(a->name, b->name);
}

// Takes a method that has just been read, and gives the cache's, which blobs share.
static struct method *share_method(struct jvm *jvm, struct method *method)
{
	struct method *old = map_get_pointer(&jvm->methods, method->address);
	if (old && is_same_method(old, method)) {
		method_release(method);
		method = old;
	} else {
		drop_method(jvm, old);
		map_put_pointer(&jvm->methods, method->address, method);
		jvm->all->bytes += method->cached.bytes;
	}
	method->cached.checked = jvm->all->round;
	return method;
}

static struct method *read_method(struct jvm *jvm, uint64_t address)
{
	if (!can_run(jvm))
		return NULL;
	jvm->probe->address = address;
	if (!run(jvm, PROBE_METHOD))
		return current_method(jvm, address); // If the JVM has ended.
	struct method *method = jvm->probe->method;
	jvm->probe->method = NULL;
	return method ? share_method(jvm, method) : NULL;
}

const struct method *jvm_method(struct jvm *jvm, uint64_t address)
{
	make_room(jvm->all);
	struct method *method = current_method(jvm, address);
	if (!method)
		method = read_method(jvm, address);
	if (method)
		method->cached.used = jvm->all->round;
	return method;
}

static struct blob *read_blob(struct jvm *jvm, uint64_t address)
{
	if (!can_run(jvm))
		return NULL;
	jvm->probe->address = address;
	if (!run(jvm, PROBE_BLOB) || !jvm->probe->blob)
		return NULL;
	struct blob *blob = jvm->probe->blob;
	jvm->probe->blob = NULL;
	vec_each(entry, &blob->methods) {
		entry->method = share_method(jvm, entry->method);
		entry->method->refs++;
	}
	blob->first_round = blob->cached.checked = jvm->all->round;
	size_t at = search(jvm, blob->start);
	while (at < jvm->blobs.count && jvm->blobs.items[at]->start < blob->end)
		retire(jvm, at);
	vec_open(&jvm->blobs, at);
	jvm->blobs.items[at] = blob;
	jvm->all->bytes += blob->cached.bytes;
	return blob;
}

static struct blob *current_blob(struct jvm *jvm, uint64_t address)
{
	size_t at = search(jvm, address);
	if (at == jvm->blobs.count || jvm->blobs.items[at]->start > address)
		return read_blob(jvm, address);
	struct blob *blob = jvm->blobs.items[at];
	struct cached *cached = &blob->cached;
	bool known = is_current(jvm, cached) || check(jvm, &cached, 1);
	if (is_current(jvm, cached))
		return blob;
	if (!known)
		return NULL;
	retire(jvm, at);
	return read_blob(jvm, address);
}

void jvm_blobs_at(struct jvm *jvm, uint64_t address, const struct blob *out[2])
{
	make_room(jvm->all);
	struct blob *blob = current_blob(jvm, address);
	if (blob)
		blob->cached.used = jvm->all->round;
	out[0] = blob;
	out[1] = NULL;
	vec_each(old, &jvm->retired)
		if (code_at(&(*old)->code, address, 1))
			out[1] = *old;
}

static void judge_attachment(struct jvm *jvm, const struct process *process)
{
	const struct probe *probe = jvm->probe;
	if (probe && probe->high) {
		jvm->low = probe->low;
		jvm->high = probe->high;
		return;
	}
	jvm->ended |= probe && probe->error == ESRCH;
	if (jvm->ended && !process->inherited) { // A JVM's child is one until it execs.
		snprintf(jvm->notice, sizeof(jvm->notice),
			 "a JVM exited before it could be read" NATIVE_ONLY);
	} else if (probe && probe->error && !jvm->ended) {
		errno = probe->error;
		snprintf(jvm->notice, sizeof(jvm->notice),
			 "cannot read the memory of a JVM, which takes CAP_SYS_PTRACE: "
			 "%m" NATIVE_ONLY);
	} else if (probe && !probe->error && !probe->layout.version) {
		jvm->unsupported = true;
		snprintf(jvm->notice, sizeof(jvm->notice),
			 "a JVM of version %u is not HotSpot as in " LAYOUT_VERSIONS NATIVE_ONLY,
			 probe->layout.major);
	}
	probe_destroy(jvm->probe);
	jvm->probe = NULL;
}

static void attach(struct jvm *jvm, const struct runtime_sample *sample, struct mapping *library)
{
	struct runtime_host *host = jvm->all->host;
	struct process *process = sample->process;
	struct probe_target target = { process->pid, table_living_tid(host->table, process) };
	target.seen = host->wall_offset == INT64_MAX ? 0 : sample->time + host->wall_offset;
	jvm->tried = jvm->all->round;
	const char *obstacle = NULL;
#ifndef __x86_64__
	jvm->unsupported = true;
	obstacle = "a JVM can be read only on x86-64" NATIVE_ONLY;
#endif
	if (!obstacle &&
	    (!host->find_symbol(host, process, library, "gHotSpotVMStructs", &target.structs) ||
	     !host->find_symbol(host, process, library, "gHotSpotVMTypes", &target.types)))
		obstacle = "a JVM is not HotSpot, or its libjvm.so cannot be read" NATIVE_ONLY;
	snprintf(jvm->notice, sizeof(jvm->notice), "%s", obstacle ? obstacle : "");
	if (obstacle || jvm->all->waited >= JVMS_WAIT_TIME)
		return;
	jvm->probe = probe_create(&target);
	run(jvm, PROBE_ATTACH);
	judge_attachment(jvm, process);
}

static void destroy(struct jvm *jvm)
{
	sweep(jvm, UINT32_MAX);
	vec_free(&jvm->blobs);
	vec_free(&jvm->retired);
	probe_destroy(jvm->probe);
	free(jvm);
}

struct jvm *jvms_find(struct jvms *jvms, const struct runtime_sample *sample,
		      struct mapping *library)
{
	int32_t pid = sample->process->pid;
	struct jvm *jvm = map_get_pointer(&jvms->by_pid, (uint32_t)pid);
	if (!jvm && jvms->by_pid.count == JVMS_MAX)
		return NULL;
	if (!jvm || jvm->library != library->start || jvm->mapped != library->binding.time) {
		if (jvm)
			destroy(jvm);
		jvm = mem_zeroed(1, sizeof(*jvm));
		*jvm = (struct jvm){ jvms, pid, library->start, library->binding.time };
		map_put_pointer(&jvms->by_pid, (uint32_t)pid, jvm);
	}
	jvm->wanted = clock_monotonic();
	if (!jvm->probe && !jvm->ended && !jvm->unsupported && jvm->tried != jvms->round)
		attach(jvm, sample, library);
	if (jvm->checked != jvms->round)
		check_recent(jvm);
	return jvm;
}

void jvms_begin_round(struct jvms *jvms)
{
	jvms->round++;
	jvms->waited = 0;
	int64_t idle = clock_monotonic() - JVMS_IDLE_TIME;
	struct map kept = { 0 };
	map_each(slot, &jvms->by_pid) {
		struct jvm *jvm = (void *)(uintptr_t)slot->value;
		if (jvm->wanted < idle || !table_process(jvms->host->table, jvm->pid)) {
			destroy(jvm);
			continue;
		}
		jvm->spent = 0;
		sweep_blobs(jvm, &jvm->retired, UINT32_MAX);
		map_put_pointer(&kept, slot->key, jvm);
	}
	map_deinit(&jvms->by_pid);
	jvms->by_pid = kept;
}

void jvms_deinit(struct jvms *jvms)
{
	map_each(slot, &jvms->by_pid)
		destroy((void *)(uintptr_t)slot->value);
	map_deinit(&jvms->by_pid);
}
