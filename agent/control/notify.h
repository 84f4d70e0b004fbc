// systemd's notification protocol, sd_notify(3). Without NOTIFY_SOCKET it does nothing.
#pragma once

#include <stdint.h>

void notify_send(const char *state); // Such as "READY=1". It never blocks.

// Nanoseconds within which the service manager wants each "WATCHDOG=1"; 0 if it wants none.
int64_t notify_watchdog_period(void);
