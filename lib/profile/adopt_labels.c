// The labels, processes and threads of an adopted profile.
#include "profile/adopt.h"

#include "base/text.h"
#include "base/units.h"
#include "profile/selector.h"

struct relabeller {
	struct profile *profile;
	enum adopt_source source;
	uint32_t given; // The sender's labels, less the next three.
	uint32_t process, thread;
	int32_t pid;
	struct map sets, threads; // To one more than the new id.
};

// What would make a set of labels for each request, allocation or run.
static bool is_passing(const char *key)
{
	static const char *const keys[] = { "span_id", "trace_id", "profile_id", "bytes" };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (strcmp(key, keys[i]) == 0)
			return true;
	return false;
}

static uint32_t rename_key(struct profile *profile, uint32_t set, const char *from, const char *to)
{
	const char *value = profile_label_value(profile, set, from);
	return value ? profile_label_with(profile, profile_label_with(profile, set, from, NULL), to,
					  value)
		     : set;
}

static uint32_t with_our_names(struct profile *profile, uint32_t set)
{
	static const char *const hosts[] = { "hostname", "host.name", "host_name" };
	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++)
		if (!profile_label_value(profile, set, "host"))
			set = rename_key(profile, set, hosts[i], "host");
	const char *service = profile_label_value(profile, set, "service_name");
	if (service && service != profile_label_value(profile, set, "service"))
		set = rename_key(profile, set, "service", "exported_service");
	set = rename_key(profile, set, "service_name", "service");
	return rename_key(profile, set, "thread_name", "thread");
}

// Takes a label out of the set, and returns its value.
static uint32_t take(struct profile *profile, uint32_t *set, const char *key)
{
	uint32_t value = profile_string(profile, profile_label_value(profile, *set, key));
	if (value)
		*set = profile_label_with(profile, *set, key, NULL);
	return value;
}

static void read_given(struct relabeller *r, const struct adoption *how)
{
	struct profile *profile = r->profile;
	vec_each(label, &how->labels)
		if (!text_starts_with(label->key, "__"))
			r->given = profile_label_with(profile, r->given, label->key, label->value);
	r->given = with_our_names(profile, r->given);
	r->process = take(profile, &r->given, "process");
	r->thread = take(profile, &r->given, "thread");
	int64_t pid;
	if (units_parse_integer(profile_text(profile, take(profile, &r->given, "pid")), &pid,
				&(struct error){ 0 }) &&
	    pid == (int32_t)pid)
		r->pid = (int32_t)pid;
}

// What is left of a set of the profile's own.
static uint32_t own_labels(struct relabeller *r, uint32_t set)
{
	struct profile *profile = r->profile;
	uint64_t known = map_get(&r->sets, set);
	if (known)
		return (uint32_t)known - 1;
	bool foreign = r->source != ADOPT_TIMED;
	struct profile_label kept[PROFILE_MAX_LABELS];
	size_t count, used = 0;
	const struct profile_label *labels =
		profile_labels(profile, foreign ? with_our_names(profile, set) : set, &count);
	for (size_t i = 0; i < count; i++) {
		const char *key = profile_text(profile, labels[i].key);
		if (!profile_label_value(profile, r->given, key) &&
		    !(foreign && (is_passing(key) || text_starts_with(key, "__"))))
			kept[used++] = labels[i];
	}
	uint32_t result = profile_label_set(profile, kept, used);
	map_put(&r->sets, set, 1 + (uint64_t)result);
	return result;
}

static uint32_t with_given(struct relabeller *r, uint32_t set)
{
	size_t count;
	const struct profile_label *labels = profile_labels(r->profile, r->given, &count);
	for (size_t i = 0; i < count; i++)
		set = profile_label_with(r->profile, set, profile_text(r->profile, labels[i].key),
					 profile_text(r->profile, labels[i].value));
	return set;
}

// A process and a service that lack a name take the other's.
static uint32_t own_process(struct relabeller *r, uint32_t id)
{
	struct profile *profile = r->profile;
	struct profile_process row = profile->processes.items[id];
	row.labels = own_labels(r, row.labels);
	row.pid = r->pid ? r->pid : row.pid;
	row.name = r->process ? r->process : row.name;
	const char *service = profile_label_value(profile, row.labels, "service");
	service = service ? service : profile_label_value(profile, profile->labels, "service");
	if (!row.name)
		row.name = profile_string(profile, service);
	if (!service)
		row.labels = profile_label_with(profile, row.labels, "service",
						profile_text(profile, row.name));
	return profile_process(profile, row);
}

static uint32_t own_thread(struct relabeller *r, uint32_t id, uint32_t name)
{
	uint64_t key = (uint64_t)id << 32 | name, known = map_get(&r->threads, key);
	if (known)
		return (uint32_t)known - 1;
	struct profile_thread row = r->profile->threads.items[id];
	row.process = own_process(r, row.process);
	row.name = name ? name : row.name;
	uint32_t result = profile_thread(r->profile, row);
	map_put(&r->threads, key, 1 + (uint64_t)result);
	return result;
}

void adopt_labels(struct profile *profile, const struct adoption *how, enum adopt_source source)
{
	struct relabeller r = { profile, source };
	read_given(&r, how);
	profile->labels = with_given(&r, own_labels(&r, profile->labels));
	vec_each(sample, &profile->samples) {
		sample->labels = own_labels(&r, sample->labels);
		uint32_t name = take(profile, &sample->labels, "thread");
		sample->thread = own_thread(&r, sample->thread, r.thread ? r.thread : name);
	}
	map_deinit(&r.sets);
	map_deinit(&r.threads);
}
