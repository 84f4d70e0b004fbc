#include "agent/gpu/drm/cards.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "agent/gpu/amd_sysfs.h"
#include "base/text.h"
#include "include/perfsnap/plugin.h"

// A driver that is not here stands for its vendor. Those without one give no usage in fdinfo.
static const struct {
	const char *driver, *vendor;
} vendors[] = {
	{ "amdgpu", "amd" },   { "i915", "intel" },	  { "xe", "intel" },
	{ "msm", "qualcomm" }, { "msm_dpu", "qualcomm" }, { "panfrost", "arm" },
	{ "panthor", "arm" },  { "v3d", "broadcom" },	  { "nouveau", "nvidia" },
	{ "nvidia", NULL },
};

// The last part of the path that a link leads to.
static bool link_name(const char *folder, const char *link, char *out, size_t capacity)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", folder, link);
	SCOPED(mem_release) char *target = realpath(path, NULL);
	if (target)
		text_copy(out, capacity, strrchr(target, '/') + 1);
	return target;
}

static const char *vendor_of(const char *driver)
{
	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++)
		if (strcmp(driver, vendors[i].driver) == 0)
			return vendors[i].vendor;
	return driver;
}

void drm_find_cards(drm_card_list *cards)
{
	SCOPED(globfree) glob_t found = { 0 };
	glob("/sys/class/drm/renderD[0-9]*/device", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && cards->count < PERFSNAP_MAX_DEVICES; i++) {
		struct drm_card card = { 0 };
		text_copy(card.folder, sizeof(card.folder), found.gl_pathv[i]);
		// The partitions of an AMD GPU have nodes of their own, but no driver.
		if (!link_name(card.folder, ".", card.address, sizeof(card.address)) ||
		    !link_name(card.folder, "driver", card.driver, sizeof(card.driver)) ||
		    !vendor_of(card.driver))
			continue;
		text_copy(card.vendor, sizeof(card.vendor), vendor_of(card.driver));
		vec_push(cards, card);
	}
}

void drm_card_find_model(struct drm_card *card)
{
	// Any PCI device has the files that name an AMD one, and an AMD one must get the same name.
	struct amd_card device = { 0 };
	text_copy(device.folder, sizeof(device.folder), card->folder);
	amd_sysfs_model(&device, card->model, sizeof(card->model));
	if (!*card->model)
		text_copy(card->model, sizeof(card->driver), card->driver);
}

bool drm_node_address(const char *node, char *out, size_t capacity)
{
	char folder[64];
	snprintf(folder, sizeof(folder), "/sys/class/drm/%s", node);
	return link_name(folder, "device", out, capacity);
}
