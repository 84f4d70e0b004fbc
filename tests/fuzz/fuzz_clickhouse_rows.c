// Replies of ClickHouse: a row that is read whole is written back as one that reads the same.
#include "tools/collector/store/clickhouse/state.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	buf_append(&rows.bytes, data, size);
	rows.at = cursor_over(rows.bytes.data, size);
	while (rows_more(&rows)) {
		struct engine_snapshot row = entry_read(&rows);
		if (!rows_check(&rows, &(struct error){ 0 }))
			break;
		SCOPED(rows_deinit) struct rows again = { 0 };
		entry_write(&again.bytes, &row);
		again.at = cursor_over(again.bytes.data, again.bytes.size);
		struct engine_snapshot same = entry_read(&again);
		if (again.at.overrun || rows_more(&again) || same.dictionary != row.dictionary ||
		    strcmp(same.entry.host, row.entry.host) != 0)
			abort();
	}
	return 0;
}
