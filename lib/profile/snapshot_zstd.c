#include "profile/snapshot_zstd.h"

#include <stdatomic.h>
#include <zstd.h>

#include "base/cursor.h"

#define SNAPSHOT_LEVEL 3 // 5 takes twice the time and memory, to save under 2%.
#define LEAST_BLOCK 400 // Bytes. Fewer would not repay a code of their own.
#define STRINGS_FIELD 11
#define WIRE_NUMBER 0 // The only other type that a snapshot's fields have is bytes, with a length.

struct squeezer {
	ZSTD_CCtx *zstd;
	ZSTD_inBuffer in;
	struct buf *out;
};

static struct squeezer squeezer_over(const struct buf *plain, int level, struct buf *out)
{
	ZSTD_CCtx *zstd = ZSTD_createCCtx();
	if (!zstd)
		abort();
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, level);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
	ZSTD_CCtx_setPledgedSrcSize(zstd, plain->size);
	return (struct squeezer){ zstd, { plain->data }, out };
}

static void squeezer_deinit(struct squeezer *s)
{
	ZSTD_freeCCtx(s->zstd);
}

static void squeeze_until(struct squeezer *s, size_t end, ZSTD_EndDirective how)
{
	s->in.size = end;
	for (size_t left = 1; left;) {
		size_t room = ZSTD_compressBound(end - s->in.pos) + left;
		ZSTD_outBuffer out = { buf_reserve(s->out, room), room };
		left = ZSTD_compressStream2(s->zstd, &out, &s->in, how);
		if (ZSTD_isError(left))
			abort(); // It fails only when memory runs out.
		s->out->size += out.pos;
		left += end - s->in.pos;
	}
}

void zstd_squeeze(const struct buf *plain, int level, struct buf *out)
{
	SCOPED(squeezer_deinit) struct squeezer s = squeezer_over(plain, level, out);
	squeeze_until(&s, plain->size, ZSTD_e_end);
}

static uint64_t read_number(struct cursor *in)
{
	uint64_t value = 0;
	for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 64; shift += 7) {
		byte = cursor_u8(in);
		value |= (uint64_t)(byte & 0x7f) << shift;
	}
	return value;
}

// A block has one code for its bytes, and columns differ widely in theirs. So each long column gets
// blocks of its own.
void zstd_squeeze_snapshot(const struct buf *message, struct buf *out)
{
	SCOPED(squeezer_deinit) struct squeezer s = squeezer_over(message, SNAPSHOT_LEVEL, out);
	struct cursor in = cursor_over(message->data, message->size);
	for (size_t table_end = 0; cursor_left(&in) && !in.overrun;) {
		size_t start = in.pos;
		uint64_t tag = read_number(&in), size = read_number(&in);
		bool is_column = start < table_end;
		if (tag % 8 == WIRE_NUMBER)
			continue;
		if (!is_column && tag / 8 != STRINGS_FIELD && size >= LEAST_BLOCK) {
			table_end = in.pos + size;
			continue;
		}
		cursor_take(&in, size, 1);
		if (!is_column || size < LEAST_BLOCK)
			continue;
		if (start - s.in.pos >= LEAST_BLOCK)
			squeeze_until(&s, start, ZSTD_e_flush);
		squeeze_until(&s, in.pos, ZSTD_e_flush);
	}
	squeeze_until(&s, message->size, ZSTD_e_end);
}

// To make a context, zstd asks the CPU what it can do. A virtual machine can take longer to answer
// than a small frame takes to read, so a few are kept.
static _Atomic(ZSTD_DCtx *) spares[4];

size_t zstd_expand(void *to, size_t room, const void *frame, size_t size)
{
	ZSTD_DCtx *zstd = NULL;
	for (size_t i = 0; !zstd && i < ARRAY_SIZE(spares); i++)
		zstd = atomic_exchange(&spares[i], NULL);
	if (!zstd && !(zstd = ZSTD_createDCtx()))
		abort();
	size_t result = ZSTD_decompressDCtx(zstd, to, room, frame, size);
	for (size_t i = 0; zstd && i < ARRAY_SIZE(spares); i++)
		zstd = atomic_exchange(&spares[i], zstd);
	ZSTD_freeDCtx(zstd);
	return result;
}
