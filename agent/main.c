// perfsnap-agent: samples this machine and delivers a snapshot of each interval.
#include "agent/agent.h"
#include "agent/gpu/gpu.h"
#include "base/child.h"
#include "symbols/debuginfod.h"
#include "symbols/parser.h"

int main(int argc, char **argv)
{
	const char *role = argc > 1 ? argv[1] : "";
	if (strcmp(role, CHILD_ROLE_FLAG PARSER_CHILD_ROLE) == 0)
		return parser_child_main();
	if (strcmp(role, CHILD_ROLE_FLAG DEBUGINFOD_CHILD_ROLE) == 0)
		return debuginfod_child_main();
	if (strcmp(role, CHILD_ROLE_FLAG GPU_CHILD_ROLE) == 0)
		return gpu_child_main(argc, argv);

	struct config config;
	int status;
	if (config_load(&config, argc, argv, &status))
		status = agent_run(&config);
	config_deinit(&config);
	return status;
}
