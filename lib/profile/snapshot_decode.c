#include "profile/snapshot.h"

#include <endian.h>
#include <errno.h>
#include <zstd.h>

#include "base/units.h"
#include "profile/snapshot_frame.h"
#include "profile/snapshot_message.h"
#include "profile/snapshot_zstd.h"

// Lets protobuf-c allocate up to a limit, and frees it all at once.
struct allowance {
	struct arena arena;
	size_t left;
	bool exceeded;
};

static bool spend(struct allowance *allowance, size_t size)
{
	allowance->exceeded |= size > allowance->left;
	allowance->left -= MIN(size, allowance->left);
	return !allowance->exceeded;
}

static void *allocate(void *context, size_t size)
{
	struct allowance *allowance = context;
	return spend(allowance, size + 8) ? arena_alloc(&allowance->arena, size) : NULL;
}

static void free_later(void *context, void *block)
{
	(void)context;
	(void)block;
}

bool snapshot_recognize(const uint8_t *data, size_t size)
{
	return size >= SNAPSHOT_SIGNATURE_BYTES &&
	       memcmp(data, SNAPSHOT_SIGNATURE, SNAPSHOT_SIGNATURE_BYTES) == 0;
}

static bool check_header(const uint8_t *data, size_t size, struct error *err)
{
	if (!snapshot_recognize(data, size))
		return error_set(err, EBADMSG, "not a perfsnap snapshot");
	if (size <= SNAPSHOT_HEADER_BYTES)
		return error_set(err, EBADMSG, "the snapshot is cut short at offset %zu", size);
	if (size > SNAPSHOT_MAX_BYTES)
		return error_set(err, EFBIG, "the snapshot is larger than the limit of %s",
				 units_size(SNAPSHOT_MAX_BYTES).text);
	uint32_t version;
	memcpy(&version, data + SNAPSHOT_SIGNATURE_BYTES, sizeof(version));
	version = le32toh(version);
	if (!version)
		return error_set(err, EBADMSG, "the snapshot's header has no version");
	if (version > SNAPSHOT_VERSION)
		return error_set(
			err, ENOTSUP,
			"the snapshot has format version %u, and this perfsnap reads up to %u; "
			"upgrade it",
			version, SNAPSHOT_VERSION);
	return true;
}

static bool decompress(const uint8_t *data, size_t size, struct allowance *allowance,
		       struct buf *plain, struct error *err)
{
	const uint8_t *frame = data + SNAPSHOT_HEADER_BYTES;
	size_t frame_size = size - SNAPSHOT_HEADER_BYTES;
	unsigned long long wanted = ZSTD_getFrameContentSize(frame, frame_size);
	if (wanted >= ZSTD_CONTENTSIZE_ERROR)
		return error_set(err, EBADMSG, "offset %d: not a zstd frame that states its size",
				 SNAPSHOT_HEADER_BYTES);
	if (wanted > SNAPSHOT_MAX_PLAIN_BYTES)
		return error_set(err, EFBIG,
				 "the snapshot decompresses to more than the limit of %s",
				 units_size(SNAPSHOT_MAX_PLAIN_BYTES).text);
	if (!spend(allowance, wanted))
		return false;
	size_t got = zstd_expand(buf_reserve(plain, wanted), wanted, frame, frame_size);
	if (ZSTD_isError(got))
		return error_set(
			err, EBADMSG,
			"the snapshot is cut short or damaged between offsets %d and %zu: %s",
			SNAPSHOT_HEADER_BYTES, size, ZSTD_getErrorName(got));
	plain->size = got;
	return true;
}

static struct profile *decode(const uint8_t *data, size_t size, size_t memory, bool indexed,
			      struct error *err)
{
	SCOPED(buf_deinit) struct buf plain = { 0 };
	struct allowance allowance = { .left = memory };
	struct profile *profile = NULL;
	if (check_header(data, size, err) && decompress(data, size, &allowance, &plain, err)) {
		ProtobufCAllocator allocator = { allocate, free_later, &allowance };
		const Perfsnap__Snapshot *message =
			perfsnap__snapshot__unpack(&allocator, plain.size, plain.data);
		if (!message)
			error_format(err, EBADMSG, "the snapshot is not a valid protobuf message");
		else if (spend(&allowance, snapshot_message_cost(message)))
			profile = snapshot_message_read(message, indexed, err);
	}
	if (allowance.exceeded)
		error_format(err, EFBIG, "the snapshot needs more than the limit of %s of memory",
			     units_size((int64_t)memory).text);
	arena_deinit(&allowance.arena);
	return profile;
}

struct profile *snapshot_decode(const uint8_t *data, size_t size, size_t memory, struct error *err)
{
	return decode(data, size, memory, true, err);
}

struct profile *snapshot_decode_unindexed(const uint8_t *data, size_t size, size_t memory,
					  struct error *err)
{
	return decode(data, size, memory, false, err);
}
