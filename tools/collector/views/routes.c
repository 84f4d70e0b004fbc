#include "tools/collector/routes.h"

const struct server_route view_routes[] = {
	{ 0 },
};
