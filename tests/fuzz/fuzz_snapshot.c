// Snapshots: a whole file, or else the message inside one, which the checksum would shield.
#include <zstd.h>

#include "outputs.h"
#include "profile/snapshot.h"
#include "profile/snapshot_frame.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (snapshot_recognize(data, size)) {
		buf_append(&file, data, size);
	} else {
		size_t room = ZSTD_compressBound(size);
		buf_append(&file, SNAPSHOT_SIGNATURE "\1\0\0\0", SNAPSHOT_HEADER_BYTES);
		file.size += ZSTD_compress(buf_reserve(&file, room), room, data, size, -5);
	}
	SCOPED(profile_release)
	struct profile *profile =
		snapshot_decode(file.data, file.size, FUZZ_MEMORY, &(struct error){ 0 });
	if (profile)
		exercise_outputs(profile);
	return 0;
}
