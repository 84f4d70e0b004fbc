#include "tools/collector/store/packing.h"

#include <errno.h>
#include <zstd.h>

#include "profile/snapshot.h"
#include "profile/snapshot_zstd.h"
#include "tools/collector/store.h"

#define COMPRESSION_LEVEL 1 // Rows are mostly small numbers, which higher levels barely shrink.

bool unpack_damaged(struct error *err)
{
	return error_set(err, EBADMSG, "it is cut short or damaged");
}

bool unpack_version(struct cursor *in, struct error *err)
{
	unsigned version = cursor_u8(in);
	return version == PACK_VERSION ||
	       error_set(err, EBADMSG, "it has format %u, and this collector knows up to %d",
			 version, PACK_VERSION);
}

static void pack_part(struct buf *out, const struct buf *part)
{
	pack_number(out, part->size);
	buf_append(out, part->data, part->size);
}

void pack_compressed(struct buf *out, const struct buf *plain)
{
	SCOPED(buf_deinit) struct buf frame = { 0 };
	zstd_squeeze(plain, COMPRESSION_LEVEL, &frame);
	pack_part(out, &frame);
}

bool unpack_compressed(struct cursor *in, struct buf *plain, struct error *err)
{
	uint64_t size = unpack_number(in);
	const uint8_t *frame = cursor_take(in, size, 1);
	if (in->overrun)
		return unpack_damaged(err);
	unsigned long long wanted = ZSTD_getFrameContentSize(frame, size);
	if (wanted > STORE_MAX_DECODED)
		return unpack_damaged(err);
	plain->size = 0;
	size_t got = zstd_expand(buf_reserve(plain, wanted), wanted, frame, size);
	if (ZSTD_isError(got))
		return unpack_damaged(err);
	plain->size = got;
	return true;
}

bool pack_profile(struct buf *out, const struct profile *profile, struct error *err)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (!snapshot_encode(profile, &file, err))
		return false;
	pack_part(out, &file);
	return true;
}

struct profile *unpack_profile(struct cursor *in, struct error *err)
{
	uint64_t size = unpack_number(in);
	const uint8_t *file = cursor_take(in, size, 1);
	if (in->overrun) {
		unpack_damaged(err);
		return NULL;
	}
	return snapshot_decode(file, size, SNAPSHOT_MAX_MEMORY, err);
}
