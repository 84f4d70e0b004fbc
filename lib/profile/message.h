// protobuf-c messages whose parts all live in one arena.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/buf.h"

// Set `limit`, and leave the rest zero.
struct message_store {
	struct arena arena;
	size_t limit, used;
	bool full; // Unpacking failed for the limit.
};

void message_store_deinit(struct message_store *store);

// NULL if the bytes are no such message, or if the store is full.
void *message_unpack(struct message_store *store, const ProtobufCMessageDescriptor *type,
		     const uint8_t *data, size_t size);

// An empty message.
NEVER_NULL void *message_create(struct arena *arena, const ProtobufCMessageDescriptor *type);

// Gives a repeated field room for `room` items, for message_add() to use.
#define message_reserve(arena, message, field, room) \
	((message)->field = arena_alloc(arena, (room) * sizeof(*(message)->field)))
#define message_add(message, field, item) ((message)->field[(message)->n_##field++] = (item))

// Appends its bytes. Fails past OUTPUT_MAX_BYTES.
bool message_pack(const void *message, struct buf *out, struct error *err);
