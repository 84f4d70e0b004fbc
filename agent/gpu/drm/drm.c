// The source for any GPU whose DRM driver gives its clients' usage in fdinfo.
#include "agent/gpu/drm/clients.h"
#include "agent/gpu/drm/search.h"
#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "base/text.h"

// The search gets less of the CPU where all GPUs are AMD's, as their source finds the jobs that
// compute at once, and takes a share of its own.
#define SEARCH_SHARE 1000
#define AMD_SEARCH_SHARE 5000

struct drm {
	struct perfsnap_host *host;
	drm_card_list cards;
	uint32_t numbers[PERFSNAP_MAX_DEVICES]; // The host's, for each card.
	bool times_engines[PERFSNAP_MAX_DEVICES]; // Its driver has been seen to.
	struct drm_search search;
	struct drm_clients clients;
};

// What a process or a whole GPU took.
struct tally {
	uint64_t bytes;
	bool holds;
	bool unmeasured; // Some client has no shares yet.
	uint32_t engine_count;
	struct {
		const char *name;
		double share;
	} engines[DRM_MAX_ENGINES];
};

static void tally_add(struct tally *tally, const struct drm_client *client)
{
	tally->bytes += client->usage.bytes;
	tally->unmeasured |= !client->has_shares;
	for (uint32_t i = 0; client->has_shares && i < client->usage.engine_count; i++) {
		const char *name = client->usage.engines[i].name;
		uint32_t at = 0;
		while (at < tally->engine_count && strcmp(tally->engines[at].name, name) != 0)
			at++;
		if (at == DRM_MAX_ENGINES)
			continue;
		tally->engine_count = MAX(tally->engine_count, at + 1);
		tally->engines[at].name = name;
		tally->engines[at].share += client->shares[i];
	}
}

// The percentage of the busiest engine. False while a new client might be all that is busy.
static bool tally_busy(const struct tally *tally, double *percent)
{
	*percent = 0;
	for (uint32_t i = 0; i < tally->engine_count; i++)
		*percent = MAX(*percent, MIN(tally->engines[i].share, 1) * 100);
	return !tally->unmeasured || *percent > 0;
}

static bool is_primary(const struct drm_client *client)
{
	return text_starts_with(client->node, "card");
}

// Of the descriptors that share a client, one is charged for it. A render node is shared by
// forking, so that is the earliest process's. A primary node is opened by logind, which hands it
// to a display server and keeps a copy, so it is the latest's.
static bool is_charged(const struct drm_clients *clients, const struct drm_client *client)
{
	vec_each(other, &clients->list) {
		if (other == client || other->card != client->card ||
		    other->usage.id != client->usage.id ||
		    (!client->usage.has_id && other->pid != client->pid))
			continue;
		if (other->pid == client->pid ? other < client
					      : (other->pid > client->pid) == is_primary(client))
			return false;
	}
	return true;
}

static void emit_process(struct drm *drm, uint32_t card, uint32_t pid, const struct tally *tally)
{
	struct perfsnap_host *host = drm->host;
	double percent;
	if (!tally->holds)
		return;
	host->emit_process(host, drm->numbers[card], pid, &gpu_metrics[GPU_PROCESS_MEMORY], NULL,
			   (double)tally->bytes);
	if (drm->times_engines[card] && tally_busy(tally, &percent))
		host->emit_process(host, drm->numbers[card], pid,
				   &gpu_metrics[GPU_PROCESS_UTILIZATION], NULL, percent);
}

// The clients must be in the order of their pids.
static void emit_card(struct drm *drm, uint32_t card)
{
	struct tally whole = { 0 }, process = { 0 };
	uint32_t pid = 0;
	vec_each(client, &drm->clients.list) {
		if (client->card != card)
			continue;
		if (client->pid != pid) {
			emit_process(drm, card, pid, &process);
			process = (struct tally){ 0 };
			pid = client->pid;
		}
		bool charged = is_charged(&drm->clients, client);
		process.holds |= charged || !is_primary(client);
		if (charged) {
			tally_add(&process, client);
			tally_add(&whole, client);
		}
	}
	emit_process(drm, card, pid, &process);

	// ROCm's work is not in amdgpu's fdinfo, so there the clients do not add up to the GPU.
	double percent;
	if (drm->times_engines[card] && tally_busy(&whole, &percent) &&
	    strcmp(drm->cards.items[card].driver, "amdgpu") != 0)
		drm->host->emit(drm->host, drm->numbers[card], &gpu_metrics[GPU_UTILIZATION], NULL,
				percent);
}

static int compare_clients(const void *a, const void *b)
{
	const struct drm_client *left = a, *right = b;
	return COMPARE(left->pid, right->pid) ?: COMPARE(left->fd, right->fd);
}

static void look(void *clients, uint32_t pid)
{
	drm_clients_look(clients, pid);
}

static int32_t drm_read(void *state, uint32_t device, uint32_t probe)
{
	(void)device, (void)probe;
	struct drm *drm = state;
	drm_search_step(&drm->search, clock_monotonic());
	if (drm->clients.overflowed)
		drm->host->warn(drm->host, "too many DRM descriptors are open to read them all");
	drm->clients.overflowed = false;
	vec_sort(&drm->clients.list, compare_clients);

	drm_clients_read(&drm->clients);
	vec_each(client, &drm->clients.list)
		drm->times_engines[client->card] |= client->usage.engine_count > 0;
	for (uint32_t card = 0; card < drm->cards.count; card++)
		emit_card(drm, card);
	return PERFSNAP_OK;
}

static void drm_close(void *state)
{
	struct drm *drm = state;
	drm_search_deinit(&drm->search);
	vec_free(&drm->clients.list);
	vec_free(&drm->cards);
	free(drm);
}

static int32_t drm_open(struct perfsnap_host *host, void **state)
{
	struct drm *drm = mem_zeroed(1, sizeof(*drm));
	drm->host = host;
	drm->clients.cards = &drm->cards;
	drm->search = (struct drm_search){ look, &drm->clients, AMD_SEARCH_SHARE };
	drm_find_cards(&drm->cards);
	if (!drm->cards.count) {
		host->explain(host, "they have gone from /sys/class/drm");
		drm_close(drm);
		return PERFSNAP_FAILED;
	}
	for (size_t i = 0; i < drm->cards.count; i++) {
		struct drm_card *card = &drm->cards.items[i];
		drm_card_find_model(card);
		if (strcmp(card->driver, "amdgpu") != 0)
			drm->search.share = SEARCH_SHARE;
		drm->numbers[i] = host->add_device(
			host,
			&(struct perfsnap_device){ card->address, card->vendor, card->model });
	}
	host->explain(host, "their processes, from fdinfo");
	*state = drm;
	return PERFSNAP_OK;
}

static uint32_t drm_detect(void)
{
	drm_card_list cards = { 0 };
	drm_find_cards(&cards);
	uint32_t found = cards.count;
	vec_free(&cards);
	return found;
}

static const struct perfsnap_source source = {
	.version = PERFSNAP_PLUGIN_VERSION,
	.probe_count = 1,
	.probes = &(const struct perfsnap_probe){ "the processes", PERFSNAP_PROBE_ONCE },
	.open = drm_open,
	.read = drm_read,
	.close = drm_close,
};

const struct gpu_builtin gpu_drm = { .name = "DRM", .source = &source, .detect = drm_detect };
