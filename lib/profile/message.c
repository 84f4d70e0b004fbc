#include "profile/message.h"

#include "profile/writers.h"

void message_store_deinit(struct message_store *store)
{
	arena_deinit(&store->arena);
}

static void *store_allocate(void *context, size_t size)
{
	struct message_store *store = context;
	store->used += MIN(size, store->limit) + sizeof(uint64_t);
	store->full |= store->used > store->limit;
	return store->full ? NULL : arena_alloc(&store->arena, size);
}

static void store_keep(__attribute__((unused)) void *context, __attribute__((unused)) void *block)
{
}

void *message_unpack(struct message_store *store, const ProtobufCMessageDescriptor *type,
		     const uint8_t *data, size_t size)
{
	ProtobufCAllocator allocator = { store_allocate, store_keep, store };
	return protobuf_c_message_unpack(type, &allocator, size, data);
}

void *message_create(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_alloc(arena, type->sizeof_message);
	protobuf_c_message_init(type, message);
	return message;
}

bool message_pack(const void *message, struct buf *out, struct error *err)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	if (!output_check_size(size, err))
		return false;
	out->size += protobuf_c_message_pack(message, buf_reserve(out, size));
	return true;
}
