#include "agent/gpu/amd_kfd.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define KFD "/sys/class/kfd/kfd"
#define NODES_PERIOD MINUTE
#define SURVEY_ROUNDS 5
#define SURVEY_AT_LEAST_EVERY (5 * SECOND)
#define HOST_PID_NAMESPACE 0xeffffffc // Its inode, which the kernel fixes.

// A process has files for every node that it may use, and holds those where it has memory or a
// queue. To survey them all costs far more than to read the one or two that it holds.
struct holding {
	int64_t next_survey;
	enum { UNUSED, HAS_MEMORY, HAS_QUEUE } __attribute__((packed)) nodes[AMD_KFD_MAX_NODES];
};

// What one process has on one card.
struct share {
	bool holds, counts_units;
	double bytes, busy_units, units;
};

// Goes to the next entry whose name is a number.
static bool next_number(DIR *dir, uint32_t *number)
{
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		char *end;
		*number = strtoul(entry->d_name, &end, 10);
		if (!*end)
			return true;
	}
	return false;
}

// -1 if there is none to read.
PRINTF(2, 3) static int64_t read_number(int dir, const char *fmt, ...)
{
	char path[64], text[32];
	va_list arguments;
	va_start(arguments, fmt);
	vsnprintf(path, sizeof(path), fmt, arguments);
	va_end(arguments);
	SCOPED(fd_release) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	text[MAX(size, 0)] = 0;
	char *end;
	// The driver's count of bytes can go below zero, which it prints as a huge number.
	uint64_t number = strtoull(text, &end, 10);
	return end == text || number > INT64_MAX ? -1 : (int64_t)number;
}

// Lines are "key value". 0 if it is absent.
static uint32_t property(const char *text, const char *key)
{
	size_t length = strlen(key);
	for (const char *at = text; (at = strstr(at, key)); at += length)
		if ((at == text || at[-1] == '\n') && at[length] == ' ')
			return strtoul(at + length, NULL, 10);
	return 0;
}

static uint32_t count_units(const char *text)
{
	uint32_t simds = property(text, "simd_per_cu");
	if (simds)
		return property(text, "simd_count") / simds;
	uint32_t arrays = property(text, "simd_arrays_per_engine");
	return arrays ? property(text, "array_count") / arrays * property(text, "cu_per_simd_array")
		      : 0;
}

bool amd_kfd_parse_node(const char *text, const amd_card_list *cards, struct amd_kfd_node *node)
{
	node->units = count_units(text);
	uint32_t location = property(text, "location_id");
	// A partition's number is put where the PCI function goes.
	const uint32_t functions[] = { location & 7, 0 };
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		char address[32];
		snprintf(address, sizeof(address), "%04x:%02x:%02x.%x", property(text, "domain"),
			 location >> 8 & 0xff, location >> 3 & 0x1f, functions[i]);
		for (node->card = 0; node->card < cards->count; node->card++)
			if (strcmp(cards->items[node->card].address, address) == 0)
				return true;
	}
	return false;
}

static void forget_holdings(struct amd_kfd *kfd)
{
	map_each(slot, &kfd->holdings)
		free(map_get_pointer(&kfd->holdings, slot->key));
	map_deinit(&kfd->holdings);
}

static void find_nodes(struct amd_kfd *kfd, const amd_card_list *cards)
{
	forget_holdings(kfd);
	kfd->nodes.count = 0;
	SCOPED(listing_release) DIR *nodes = listing_open(AT_FDCWD, KFD "/topology/nodes");
	for (uint32_t number;
	     kfd->nodes.count < AMD_KFD_MAX_NODES && next_number(nodes, &number);) {
		int64_t id = read_number(dirfd(nodes), "%u/gpu_id", number); // 0 for a CPU.
		struct amd_kfd_node node = { (uint32_t)id };
		char path[32];
		snprintf(path, sizeof(path), "%u/properties", number);
		SCOPED(buf_deinit) struct buf text = { 0 };
		if (id > 0 &&
		    file_read(dirfd(nodes), path, 64 * KIB, &text, &(struct error){ 0 }) &&
		    amd_kfd_parse_node(buf_text(&text), cards, &node))
			vec_push(&kfd->nodes, node);
	}
}

static void find_queues(const struct amd_kfd *kfd, int processes, uint32_t pid,
			struct holding *holding)
{
	char path[32];
	snprintf(path, sizeof(path), "%u/queues", pid);
	SCOPED(listing_release) DIR *queues = listing_open(processes, path);
	uint32_t queue;
	for (int seen = 0; seen < AMD_KFD_MAX_QUEUES && next_number(queues, &queue); seen++) {
		int64_t id = read_number(dirfd(queues), "%u/gpuid", queue);
		for (size_t i = 0; i < kfd->nodes.count; i++)
			if (kfd->nodes.items[i].id == id)
				holding->nodes[i] = HAS_QUEUE;
	}
}

static void find_shares(const struct amd_kfd *kfd, int processes, uint32_t pid,
			struct holding *holding, int64_t survey_period, struct share *shares)
{
	int64_t now = clock_monotonic();
	bool survey = now >= holding->next_survey;
	if (survey) {
		*holding =
			(struct holding){ 0 }; // One that holds nothing yet is surveyed each time.
		find_queues(kfd, processes, pid, holding);
	}
	for (size_t i = 0; i < kfd->nodes.count; i++) {
		const struct amd_kfd_node *node = &kfd->nodes.items[i];
		struct share *share = &shares[node->card];
		share->units += node->units;
		if (!survey && holding->nodes[i] == UNUSED)
			continue;
		int64_t bytes = read_number(processes, "%u/vram_%u", pid, node->id);
		if (holding->nodes[i] != HAS_QUEUE)
			holding->nodes[i] = bytes > 0 ? HAS_MEMORY : UNUSED;
		if (holding->nodes[i] == UNUSED)
			continue;
		if (survey)
			holding->next_survey = now + survey_period;
		share->holds = true;
		share->bytes += (double)MAX(bytes, 0);
		int64_t busy = read_number(processes, "%u/stats_%u/cu_occupancy", pid, node->id);
		share->counts_units = share->counts_units || (busy >= 0 && node->units);
		share->busy_units += (double)MIN(MAX(busy, 0), node->units);
	}
}

static void read_process(struct amd_kfd *kfd, int processes, uint32_t pid,
			 struct perfsnap_host *host)
{
	struct holding *holding = map_get_pointer(&kfd->holdings, pid);
	if (!holding) {
		if (kfd->holdings.count == 2 * AMD_KFD_MAX_PROCESSES)
			forget_holdings(kfd);
		holding = mem_zeroed(1, sizeof(*holding));
		map_put_pointer(&kfd->holdings, pid, holding);
	}
	struct share shares[PERFSNAP_MAX_DEVICES] = { 0 };
	find_shares(kfd, processes, pid, holding,
		    MIN(SURVEY_ROUNDS * host->period_ns, SURVEY_AT_LEAST_EVERY), shares);
	for (uint32_t card = 0; card < PERFSNAP_MAX_DEVICES; card++) {
		const struct share *share = &shares[card];
		if (share->holds)
			host->emit_process(host, card, pid, &gpu_metrics[GPU_PROCESS_MEMORY], NULL,
					   share->bytes);
		if (share->counts_units)
			host->emit_process(host, card, pid, &gpu_metrics[GPU_PROCESS_UTILIZATION],
					   NULL, 100 * share->busy_units / share->units);
	}
}

int32_t amd_kfd_read(struct amd_kfd *kfd, const amd_card_list *cards, struct perfsnap_host *host)
{
	SCOPED(listing_release) DIR *processes = listing_open(AT_FDCWD, KFD "/proc");
	if (!processes)
		return PERFSNAP_ABSENT;
	int64_t now = clock_monotonic();
	if (now >= kfd->nodes_end) {
		// KFD's pids are the host's. In another namespace they would name the wrong
		// processes.
		struct stat space;
		if (stat("/proc/self/ns/pid", &space) == 0 && space.st_ino != HOST_PID_NAMESPACE) {
			host->warn(host,
				   "cannot tell which processes use the GPUs, as the agent is "
				   "not in the host's PID namespace");
			return PERFSNAP_ABSENT;
		}
		find_nodes(kfd, cards);
		kfd->nodes_end = kfd->nodes.count ? now + NODES_PERIOD : now;
	}
	uint32_t pid;
	for (int seen = 0; next_number(processes, &pid); seen++) {
		if (seen == AMD_KFD_MAX_PROCESSES)
			return PERFSNAP_FAILED;
		read_process(kfd, dirfd(processes), pid, host);
	}
	return PERFSNAP_OK;
}

void amd_kfd_deinit(struct amd_kfd *kfd)
{
	forget_holdings(kfd);
	vec_free(&kfd->nodes);
}
