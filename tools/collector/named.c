#include "tools/collector/named.h"

#include "base/text.h"
#include "profile/pieces.h"
#include "profile/selector.h"

#define MAX_CUTS 1000000 // Of one snapshot's waits. Further ones go by their starts.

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

// Where the claim, or the lack of one, that holds at `time` ends.
static int64_t next_change(const claim_list *claims, uint64_t host, int64_t time)
{
	int64_t next = INT64_MAX;
	vec_each(claim, claims) {
		if (claim->host == host && claim->end > time)
			next = MIN(next, claim->start > time ? claim->start : claim->end);
	}
	return next;
}

// Cuts each wait where claims start and end, so that it is claimed or not as a whole.
static void cut_waits(struct profile *profile, const claim_list *claims, const uint64_t *hosts)
{
	uint32_t waits = claims->count ? wait_timed_event(profile) : WAIT_NO_EVENT;
	size_t most = profile->samples.count + MAX_CUTS;
	for (size_t i = 0; i < profile->samples.count && profile->samples.count < most; i++) {
		struct profile_sample wait = profile->samples.items[i];
		if (wait.event != waits)
			continue;
		int64_t cut = next_change(claims, hosts[wait.thread], wait.time);
		if (cut >= wait_end(&wait))
			continue;
		struct piece first = piece_of(profile, &wait), rest = first;
		wait.labels = wait_lasting_labels(profile, wait.labels);
		first.sample = wait_part(&wait, wait.time, cut);
		first.open = true;
		first.sample.labels = piece_labels(profile, &first);
		rest.sample = wait_part(&wait, cut, wait_end(&wait));
		rest.sample.labels = piece_labels(profile, &rest);
		profile->samples.items[i] = first.sample;
		vec_push(&profile->samples, rest.sample);
	}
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

	cut_waits(profile, &rivals, hosts);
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
