// The store's flags.
#include "base/clock.h"
#include "tools/collector/store.h"

void store_config_init(struct store_config *config, const char *folder)
{
	*config = (struct store_config){ folder,
					 .retention = 7 * DAY,
					 .max_bytes = 10 * GIB,
					 .max_named_bytes = GIB,
					 .dictionary_memory = 384 * MIB,
					 .rollup_delay = 15 * SECOND };
	const struct option_spec table[] = {
		{ "data", OPTION_TEXT, &config->folder, "DIR", "the folder of the database" },
		{ "retention", OPTION_DURATION, &config->retention, "D",
		  "how long a snapshot is kept after it arrives", .min = SECOND },
		{ "retention-size", OPTION_SIZE, &config->max_bytes, "SIZE",
		  "past this size, the oldest snapshots are removed", .min = MIB },
		{ "named-size", OPTION_SIZE, &config->max_named_bytes, "SIZE",
		  "named snapshots never age; past this size, the oldest are removed",
		  .min = 64 * KIB },
		{ "dictionary-memory", OPTION_SIZE, &config->dictionary_memory, "SIZE",
		  "for the stacks that uploads refer to, and as much for those of queries",
		  .min = MIB, .max = 1536 * MIB },
		{ "rollup-delay", OPTION_DURATION, &config->rollup_delay, "D",
		  "how long a stretch of time is left for late snapshots before it is added up",
		  .min = MILLISECOND, .max = HOUR },
	};
	_Static_assert(sizeof(table) < sizeof(config->table), "room for the closing row");
	memcpy(config->table, table, sizeof(table));
	clickhouse_config_init(&config->clickhouse);
}
