#include "agent/gpu/ring.h"

#include <string.h>

static uint32_t put(struct gpu_shared *shared, uint32_t position, const void *data, size_t size)
{
	size_t at = position % GPU_RING_BYTES, first = MIN(size, GPU_RING_BYTES - at);
	memcpy(shared->ring + at, data, first);
	memcpy(shared->ring, (const uint8_t *)data + first, size - first);
	return position + size;
}

static uint32_t get(const struct gpu_shared *shared, uint32_t position, void *data, size_t size)
{
	size_t at = position % GPU_RING_BYTES, first = MIN(size, GPU_RING_BYTES - at);
	memcpy(data, shared->ring + at, first);
	memcpy((uint8_t *)data + first, shared->ring, size - first);
	return position + size;
}

bool gpu_ring_write(struct gpu_shared *shared, const struct gpu_record *record, const void *text)
{
	uint32_t head = shared->head, used = head - shared->tail;
	if (used + sizeof(*record) + record->text_size > GPU_RING_BYTES)
		return false;
	head = put(shared, head, record, sizeof(*record));
	shared->head = put(shared, head, text, record->text_size);
	return true;
}

bool gpu_ring_read(struct gpu_shared *shared, uint32_t head, struct gpu_record *record,
		   char text[GPU_MAX_TEXT])
{
	uint32_t tail = shared->tail, used = head - tail;
	if (!used)
		return false;
	tail = get(shared, tail, record, sizeof(*record));
	if (used > GPU_RING_BYTES || record->text_size > GPU_MAX_TEXT ||
	    sizeof(*record) + record->text_size > used) {
		shared->tail = head;
		shared->counts.dropped++;
		return false;
	}
	shared->tail = get(shared, tail, text, record->text_size);
	return true;
}
