// A perf.data file, with any context before it, through the whole of folding and encoding.
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "fold/context.h"
#include "fold/context_frame.h"
#include "fold/fold.h"
#include "profile/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// No input can be of this host, so none leads to the files of its processes.
int uname(struct utsname *name)
{
	static uint64_t calls;
	*name = (struct utsname){ .machine = "x86_64" };
	snprintf(name->nodename, sizeof(name->nodename), "%" PRIx64, hash_u64(++calls));
	return 0;
}

// Returns how many bytes it took.
static size_t add_context(struct folder *folder, const uint8_t *data, size_t size)
{
	struct context_frame frame;
	if (size < sizeof(frame) || !context_recognize(data, size))
		return 0;
	memcpy(&frame, data, sizeof(frame));
	size_t taken = MIN(size, sizeof(frame) + frame.size);
	folder_add_context(folder, data, taken, &(struct error){ 0 });
	return taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	// One folder takes many files, as the agent's does, and starting its threads is slow.
	static struct folder *folder;
	struct error err;
	if (!folder)
		folder = folder_create(&(struct fold_options){ .kallsyms = "/dev/null" }, &err);
	size_t taken = add_context(folder, data, size);
	folder_add_bytes(folder, data + taken, size - taken, 1700000000000000000, INT64_MAX, &err);
	SCOPED(profile_release) struct profile *profile = folder_finish(folder);
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	if (!snapshot_encode(profile, &bytes, &err))
		return 0;
	SCOPED(profile_release)
	struct profile *again = snapshot_decode(bytes.data, bytes.size, SNAPSHOT_MAX_MEMORY, &err);
	if (!again || again->samples.count != profile->samples.count)
		abort();
	return 0;
}
