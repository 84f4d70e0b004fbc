#include "agent/gpu/roster.h"

#include <stdio.h>

#include "base/text.h"

static bool is_text(const char *text, size_t capacity)
{
	size_t length = strnlen(text, capacity);
	return length < capacity && text_is_clean(text, length);
}

static void renumber(gpu_roster *roster)
{
	vec_each(known, roster) {
		unsigned before = 0;
		vec_each(other, roster)
			before += strcmp(other->device.vendor, known->device.vendor) == 0 &&
				  strcmp(other->device.pci, known->device.pci) < 0;
		snprintf(known->number, sizeof(known->number), "%u", before);
	}
}

uint32_t gpu_roster_add(gpu_roster *roster, struct gpu_device device, uint32_t rank)
{
	if (!*device.pci || !is_text(device.pci, sizeof(device.pci)) ||
	    !is_text(device.vendor, sizeof(device.vendor)) ||
	    !is_text(device.model, sizeof(device.model)))
		return 0;
	vec_each(known, roster) {
		if (strcmp(known->device.pci, device.pci) != 0)
			continue;
		if (*device.model && (rank < known->namer || !*known->device.model)) {
			memcpy(known->device.model, device.model, sizeof(device.model));
			known->namer = rank;
		}
		if (*device.vendor && !*known->device.vendor) {
			memcpy(known->device.vendor, device.vendor, sizeof(device.vendor));
			renumber(roster);
		}
		return known - roster->items + 1;
	}
	if (roster->count == GPU_MAX_KNOWN)
		return 0;
	vec_push(roster, (struct gpu_known){ device, rank });
	renumber(roster);
	return roster->count;
}
