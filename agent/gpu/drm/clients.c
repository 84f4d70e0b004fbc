#include "agent/gpu/drm/clients.h"

#include <fcntl.h>
#include <stdio.h>

#include "agent/gpu/drm/descriptors.h"
#include "base/clock.h"
#include "base/text.h"

#define NODES "/dev/dri/"

struct findings {
	bool has_kfd, overflowed;
	uint32_t count;
	struct {
		int fd;
		char node[16];
	} items[DRM_MAX_CLIENTS_OF_PROCESS];
};

static void note_descriptor(void *data, int fd, const char *target)
{
	struct findings *found = data;
	found->has_kfd |= strcmp(target, "/dev/kfd") == 0;
	if (!text_starts_with(target, NODES) || strchr(target + strlen(NODES), '/'))
		return;
	if (found->count == ARRAY_SIZE(found->items)) {
		found->overflowed = true;
		return;
	}
	found->items[found->count].fd = fd;
	text_copy(found->items[found->count++].node, sizeof(found->items->node),
		  target + strlen(NODES));
}

static bool read_usage(const struct drm_client *client, struct drm_usage *usage)
{
	char path[64], text[8 * KIB];
	snprintf(path, sizeof(path), "/proc/%u/fdinfo/%d", client->pid, client->fd);
	SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	if (size <= 0)
		return false;
	text[size] = 0;
	return drm_usage_parse(text, usage);
}

// The driver's word goes before the node's name, which a container can change.
static bool find_card(const drm_card_list *cards, struct drm_client *client)
{
	char address[sizeof(cards->items->address)];
	text_copy(address, sizeof(client->usage.pci), client->usage.pci);
	if (!*address && !drm_node_address(client->node, address, sizeof(address)))
		return false;
	for (client->card = 0; client->card < cards->count; client->card++)
		if (strcmp(cards->items[client->card].address, address) == 0)
			return true;
	return false;
}

// ROCm opens the node of every GPU, used or not, and its work bypasses them. The AMD source has
// the truth about such processes.
static bool is_rocm(const struct drm_clients *clients, const struct findings *found,
		    const struct drm_client *client)
{
	return found->has_kfd && strcmp(clients->cards->items[client->card].driver, "amdgpu") == 0;
}

static bool is_known(const struct drm_clients *clients, uint32_t pid, int fd)
{
	vec_each(client, &clients->list)
		if (client->pid == pid && client->fd == fd)
			return true;
	return false;
}

void drm_clients_look(struct drm_clients *clients, uint32_t pid)
{
	struct findings found = { 0 };
	descriptors_visit(pid, note_descriptor, &found);
	clients->overflowed |= found.overflowed;
	for (size_t i = clients->list.count; found.has_kfd && i-- > 0;)
		if (clients->list.items[i].pid == pid &&
		    is_rocm(clients, &found, &clients->list.items[i]))
			vec_remove(&clients->list, i, 1);

	for (uint32_t i = 0; i < found.count; i++) {
		struct drm_client client = { pid, found.items[i].fd };
		text_copy(client.node, sizeof(client.node), found.items[i].node);
		// Going by the node's name spares the driver a report on a large job's memory.
		if (found.has_kfd && find_card(clients->cards, &client) &&
		    is_rocm(clients, &found, &client))
			continue;
		if (is_known(clients, pid, client.fd) || !read_usage(&client, &client.usage) ||
		    !find_card(clients->cards, &client) || is_rocm(clients, &found, &client))
			continue;
		if (clients->list.count < DRM_MAX_CLIENTS)
			vec_push(&clients->list, client);
		else
			clients->overflowed = true;
	}
}

static bool renew(const drm_card_list *cards, struct drm_client *client)
{
	struct drm_usage before = client->usage;
	if (!read_usage(client, &client->usage))
		return false;
	int64_t now = clock_monotonic();
	// The descriptor's number may have been used again.
	bool same = before.id == client->usage.id && strcmp(before.pci, client->usage.pci) == 0;
	client->has_shares = same && client->read_at;
	for (uint32_t i = 0; client->has_shares && i < client->usage.engine_count; i++)
		client->shares[i] =
			drm_engine_share(&client->usage.engines[i], &before, now - client->read_at);
	client->read_at = now;
	return same || find_card(cards, client);
}

void drm_clients_read(struct drm_clients *clients)
{
	size_t kept = 0;
	vec_each(client, &clients->list)
		if (renew(clients->cards, client))
			clients->list.items[kept++] = *client;
	clients->list.count = kept;
}
