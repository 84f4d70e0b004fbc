// The pieces that stored rows are made of. Each row starts with PACK_VERSION, and every part of
// it that could be damaged unnoticed has a checksum. docs/storage.md gives the layouts.
#pragma once

#include "base/cursor.h"
#include "profile/profile.h"

#define PACK_VERSION 1
#define PACK_MAX_NUMBER 10 // Bytes.

// Seven bits a byte, lowest first.
static inline void pack_number(struct buf *out, uint64_t value)
{
	uint8_t *at = out->capacity - out->size > PACK_MAX_NUMBER
			      ? out->data + out->size
			      : buf_reserve(out, PACK_MAX_NUMBER);
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)value | 0x80;
	*at++ = (uint8_t)value;
	out->size = (size_t)(at - out->data);
}

static inline uint64_t unpack_number(struct cursor *in)
{
	// Most take one byte or two, in no order that a branch could follow.
	if (cursor_left(in) >= 2 && !(in->data[in->pos] & in->data[in->pos + 1] & 0x80)) {
		uint64_t low = in->data[in->pos], more = low >> 7,
			 high = in->data[in->pos + 1] * more;
		in->pos += 1 + more;
		return (low & 0x7f) | high << 7;
	}
	uint64_t value = 0;
	for (unsigned shift = 0; in->pos < in->size && shift < 64; shift += 7) {
		uint8_t byte = in->data[in->pos++];
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	in->overrun = true;
	return 0;
}

// The sign goes in the lowest bit.
static inline void pack_signed(struct buf *out, int64_t value)
{
	pack_number(out, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

static inline int64_t unpack_signed(struct cursor *in)
{
	uint64_t value = unpack_number(in);
	return (int64_t)(value >> 1 ^ -(value & 1));
}

// Those that can fail set err->code to EBADMSG or EFBIG.

bool unpack_version(struct cursor *in, struct error *err);

void pack_compressed(struct buf *out, const struct buf *plain);
bool unpack_compressed(struct cursor *in, struct buf *plain, struct error *err); // Replaces it.

bool pack_profile(struct buf *out, const struct profile *profile, struct error *err);
struct profile *unpack_profile(struct cursor *in, struct error *err);

bool unpack_damaged(struct error *err); // Sets *err, and returns false.
