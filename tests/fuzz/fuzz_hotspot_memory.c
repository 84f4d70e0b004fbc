// A JVM's memory. The input is laid over a sound image with exclusive or, so zeros leave it sound.
#include "runtimes/hotspot/spot.h"
#include "tests/unit/fake_jvm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void examine(const struct blob *blob)
{
	for (uint64_t offset = 0; offset <= MIN(blob->code.size, 64); offset++) {
		for (int interrupted = 0; interrupted < 2; interrupted++) {
			struct spot spot;
			uint32_t scope;
			if (spot_examine(blob, blob->code.address + offset, interrupted, &spot,
					 &scope) &&
			    scope != BLOB_NO_SCOPE)
				method_line(blob->methods.items[blob->scopes.items[scope].method]
						    .method,
					    blob->scopes.items[scope].bytecode);
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct fake_jvm jvm;
	if (!size)
		return 0;
	memset(jvm.image, 0, sizeof(jvm.image));
	fake_jvm_build(&jvm);
	for (size_t i = 0; i < MIN(size, FAKE_BYTES); i++)
		jvm.image[i] ^= data[i];
	struct hotspot_version version = { .skips_zero = data[0] & 1,
					   .splits_methods = data[0] & 2 };
	struct layout layout = fake_layout;
	layout.version = &version;
	layout_read(&(struct layout){ 0 }, fake_jvm_peek(&jvm), 0x700, 0x708);
	struct blob *blob = blob_read(&layout, fake_jvm_peek(&jvm), FAKE_CODE);
	if (!blob)
		return 0;
	if (data[0] >> 4 && data[0] >> 4 <= BLOB_CONTINUATION + 1) {
		blob->kind = (data[0] >> 4) - 1;
		vec_push(&blob->codelets, (struct codelet){ FAKE_CODE, FAKE_CODE + blob->code.size,
							    data[0] >> 2 & 3 });
	}
	examine(blob);
	blob_destroy(blob);
	return 0;
}
