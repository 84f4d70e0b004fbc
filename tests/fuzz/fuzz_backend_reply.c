// What Pyroscope, Parca or an OTLP receiver answers, and a spooled request. It connects to nothing.
#include "agent/export/receiver.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct receiver *const receivers[] = { &pyroscope_receiver, &parca_receiver,
							    &otlp_profiles_receiver };
	static const int statuses[] = { 200, 400, 429 };
	static struct client *client;
	client = client ? client : client_create_unix("never used", &(struct error){ 0 });
	size_t first = pyroscope_receiver.first_call(data, size);
	if (first > size || (size && !first))
		abort();
	for (size_t r = 0; r < ARRAY_SIZE(receivers); r++) {
		for (size_t s = 0; s < ARRAY_SIZE(statuses); s++) {
			struct client_reply reply = { statuses[s],
						      { (uint8_t *)data, size },
						      "application/x-protobuf" };
			struct exchange exchange = { client, &reply };
			if (receivers[r]->judge(&exchange) == VERDICT_DELIVERED && s)
				abort();
			buf_deinit(&exchange.said);
		}
	}
	return 0;
}
