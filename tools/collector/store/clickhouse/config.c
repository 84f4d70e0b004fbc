#include "tools/collector/store/clickhouse/config.h"

void clickhouse_config_init(struct clickhouse_config *config)
{
	*config = (struct clickhouse_config){ .url = NULL };
}
