// The agent's config file.
#include <sys/mman.h>

#include "agent/config.h"
#include "base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(fd_release) int fd = memfd_create("config", 0);
	if (fd < 0 || !file_write_fd(fd, data, size, &(struct error){ 0 }))
		abort();
	SCOPED(mem_release) char *flag = mem_printf("--config=/proc/self/fd/%d", fd);
	log_configure(LOG_FORMAT_PLAIN, LOG_LEVEL_ERROR + 1);
	struct config config;
	int status;
	config_load(&config, 2, (char *[]){ "perfsnap-agent", flag, NULL }, &status);
	config_deinit(&config);
	return 0;
}
