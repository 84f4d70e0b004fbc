#include "tools/collector/named.h"

#include "base/text.h"
#include "profile/selector.h"

// A stretch of one host's time that has been given.
struct claim {
	uint64_t host;
	int64_t start, end;
};

typedef VEC(struct claim) claim_list;

struct scan {
	claim_list claims;
	store_profile_visitor *visit;
	void *context;
};

// The hash of each thread's host. A fleet's snapshot holds many hosts.
static uint64_t *hosts_of_threads(const struct profile *profile)
{
	uint64_t *hosts = mem_zeroed(profile->threads.count, sizeof(*hosts));
	for (uint32_t i = 0; i < profile->threads.count; i++) {
		const char *host = selector_sample_label(profile, i, 0, "host", (char[16]){ 0 });
		hosts[i] = host ? hash_bytes(host, strlen(host)) : 0;
	}
	return hosts;
}

static bool is_claimed(const claim_list *claims, uint64_t host, int64_t time)
{
	vec_each(claim, claims)
		if (claim->host == host && claim->start <= time && time < claim->end)
			return true;
	return false;
}

static bool visit_unclaimed(void *context, struct profile *profile, struct error *err)
{
	struct scan *scan = context;
	SCOPED(mem_release) uint64_t *hosts = hosts_of_threads(profile);
	SCOPED(map_deinit) struct map present = { 0 };
	vec_each(sample, &profile->samples)
		map_put(&present, hosts[sample->thread], 1);
	claim_list rivals = { 0 };
	vec_each(claim, &scan->claims)
		if (claim->start < profile->end && profile->start < claim->end &&
		    map_get(&present, claim->host))
			vec_push(&rivals, *claim);

	size_t kept = 0;
	vec_each(sample, &profile->samples)
		if (!is_claimed(&rivals, hosts[sample->thread], sample->time))
			profile->samples.items[kept++] = *sample;
	vec_free(&rivals);
	if (kept < profile->samples.count)
		profile_add_notice(
			profile,
			"snapshots of this name overlap; where they do, only the latest counts");
	profile->samples.count = kept;
	map_each(slot, &present)
		vec_push(&scan->claims, (struct claim){ slot->key, profile->start, profile->end });
	return scan->visit(scan->context, profile, err);
}

bool named_scan(struct store *store, const char *name, int64_t since, int64_t until,
		store_profile_visitor *visit, void *context, struct error *err)
{
	struct scan scan = { .visit = visit, .context = context };
	bool ok = store_scan_named(store, name, since, until, visit_unclaimed, &scan, err);
	vec_free(&scan.claims);
	return ok;
}
