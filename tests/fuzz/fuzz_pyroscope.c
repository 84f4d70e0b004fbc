// What Pyroscope's routes take: a form, a call in JSON, and a profile, which once adopted is a
// snapshot that reads back.
#include "profile/adopt.h"
#include "profile/input.h"
#include "profile/snapshot.h"
#include "push.pb-c.h"
#include "pyroscope_query.pb-c.h"
#include "tools/collector/floods.h"
#include "tools/collector/pyroscope/multipart.h"
#include "tools/collector/pyroscope/proto_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void adopt(const uint8_t *data, size_t size)
{
	struct error err;
	const char *format;
	SCOPED(profile_release) struct profile *read = NULL;
	if (!input_decode(data, size, 16 * MIB, &read, &format, &err) ||
	    snapshot_recognize(data, size))
		return;
	struct adopt_label labels[] = { { "service_name", "shop" }, { "process", "app" } };
	struct adoption how = { { labels, size % 3 }, .now = 20000 * DAY, .family = "mutex" };
	SCOPED(profile_release)
	struct profile *adopted = adopt_profile(
		read, strcmp(format, "folded") == 0 ? ADOPT_FOLDED : ADOPT_PPROF, &how, &err);
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (!adopted || !flood_check(adopted, &err) || !snapshot_encode(adopted, &file, &err))
		return;
	SCOPED(profile_release)
	struct profile *back = snapshot_decode(file.data, file.size, GIB, &err);
	if (!back)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct buf body = { (uint8_t *)data, size };
	struct error err;
	struct multipart_part part;
	if (multipart_find("multipart/form-data; boundary=b", &body, "profile", &part, &err) &&
	    part.data)
		adopt(part.data, part.size);
	else
		adopt(data, size);

	SCOPED(message_store_deinit) struct message_store store = { 0 };
	const void *messages[] = {
		proto_json_read(&store, &push__request__descriptor, &body, &err),
		proto_json_read(&store, &querier__series_request__descriptor, &body, &err),
	};
	SCOPED(buf_deinit) struct buf packed = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(messages); i++)
		if (messages[i])
			message_pack(messages[i], &packed, &err);
	return 0;
}
