#include "tools/collector/routes.h"

const struct server_route diff_routes[] = {
	{ 0 },
};
