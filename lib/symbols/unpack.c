#include "symbols/unpack.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

#include "base/buf.h"
#include "base/text.h"

#define COMPRESS_ZSTD 2 // ELFCOMPRESS_ZSTD, which older C libraries lack.
#define XZ_MAX_MEMORY (80 * MIB) // `xz -9` asks for 65 MiB, and touches only what it writes.

struct packing {
	bool packed;
	uint32_t method;
	uint64_t size;
	struct cursor bytes;
};

static struct packing read_packing(const struct image *image, const struct image_section *section)
{
	struct cursor c = section->bytes;
	struct packing packing = { .size = c.size };
	if (section->header.sh_flags & SHF_COMPRESSED) {
		packing.packed = true;
		packing.method = (uint32_t)image_word(image, &c);
		packing.size = image_word(image, &c);
		image_word(image, &c); // Alignment.
	} else if (text_starts_with(section->name, ".zdebug_")) {
		cursor_u32(&c); // "ZLIB"
		packing = (struct packing){ true, ELFCOMPRESS_ZLIB, be64toh(cursor_u64(&c)) };
	}
	packing.bytes = cursor_from(c, c.pos);
	return c.overrun ? (struct packing){ 0 } : packing;
}

uint64_t unpack_cost(const struct image *image, const struct image_section *section)
{
	struct packing packing = read_packing(image, section);
	return packing.packed ? packing.size : 0;
}

static bool expand(const struct packing *packing, void *to)
{
	struct cursor from = packing->bytes;
	if (packing->method == COMPRESS_ZSTD)
		return ZSTD_decompress(to, packing->size, from.data, from.size) == packing->size;
	// This is most of a cold start, and libdeflate takes a third of zlib's time.
	struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
	bool ok = state && packing->method == ELFCOMPRESS_ZLIB &&
		  libdeflate_zlib_decompress(state, from.data, from.size, to, packing->size,
					     NULL) == LIBDEFLATE_SUCCESS;
	libdeflate_free_decompressor(state);
	return ok;
}

struct cursor unpack_section(const struct image *image, const struct image_section *section,
			     void **owned)
{
	struct packing packing = read_packing(image, section);
	struct cursor from = packing.bytes;
	*owned = NULL;
	if (!packing.packed)
		return from;
	uint8_t *to = packing.size ? malloc(packing.size) : NULL;
	if (!to)
		return (struct cursor){ .overrun = packing.size != 0 };
	bool ok = expand(&packing, to);
	image_release(image, from);
	if (!ok) {
		free(to);
		return (struct cursor){ .overrun = true };
	}
	*owned = to;
	return cursor_over(to, packing.size);
}

bool unpack_mini_debug(const struct image *image, struct image *out)
{
	struct cursor from = image_section_bytes(image, ".gnu_debugdata");
	lzma_stream stream = LZMA_STREAM_INIT;
	if (!from.size || lzma_stream_decoder(&stream, XZ_MAX_MEMORY, 0) != LZMA_OK)
		return false;
	stream.next_in = from.data;
	stream.avail_in = from.size;
	struct buf file = { 0 };
	lzma_ret status = LZMA_OK;
	while (status == LZMA_OK && file.size < UNPACK_MAX_MINI_DEBUG) {
		stream.avail_out = MIN(64 * KIB, UNPACK_MAX_MINI_DEBUG - file.size);
		stream.next_out = buf_reserve(&file, stream.avail_out);
		status = lzma_code(&stream, LZMA_FINISH);
		file.size = stream.total_out;
	}
	lzma_end(&stream);
	if (status != LZMA_STREAM_END) {
		buf_deinit(&file);
		return false;
	}
	return image_adopt(out, file.data, file.size, &(struct error){ 0 });
}
