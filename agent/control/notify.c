#include "agent/control/notify.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/units.h"

void notify_send(const char *state)
{
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { AF_UNIX };
	size_t length = path ? strlen(path) : 0;
	if (!length || (*path != '/' && *path != '@') || length >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, length + 1);
	if (*path == '@')
		address.sun_path[0] = 0; // An abstract address.
	SCOPED(fd_release) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || sendto(fd, state, strlen(state), 0, (const struct sockaddr *)&address,
			     (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
		log_every(HOUR, LOG_LEVEL_WARNING, "notify the service manager at %s: %m", path);
}

static int64_t variable_number(const char *name)
{
	const char *text = getenv(name);
	int64_t value;
	return text && units_parse_integer(text, &value, &(struct error){ 0 }) ? value : 0;
}

int64_t notify_watchdog_period(void)
{
	int64_t pid = variable_number("WATCHDOG_PID"), usec = variable_number("WATCHDOG_USEC");
	return usec <= 0 || (pid && pid != getpid()) ? 0
						     : MIN(usec, DAY / MICROSECOND) * MICROSECOND;
}
