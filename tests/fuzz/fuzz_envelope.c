// Spool files: any bytes may be checked, and any body survives being sealed.
#include "agent/export/envelope.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err;
	envelope_check(data, size, &err);
	SCOPED(buf_deinit) struct buf file = { 0 };
	envelope_seal(&file, data, size, 0);
	if (!envelope_check(file.data, file.size, &err))
		abort();
	return 0;
}
