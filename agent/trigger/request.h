// What a trigger asks for, as the parameters of POST /api/v1/snapshot give it.
#pragma once

#include "base/clock.h"
#include "base/error.h"

#define TRIGGER_DEFAULT_LAST (30 * SECOND) // For a request that gives no window.
#define TRIGGER_MAX_FORWARD DAY
#define TRIGGER_MAX_NAME 256 // Bytes, also of a span's name.
#define TRIGGER_MAX_REASON 4096 // Bytes, also of a span's key.

// 0 and NULL mean "not given". The texts are borrowed.
struct trigger_request {
	int64_t last, forward; // `forward` is the parameter "for".
	int64_t since, until; // Unix nanoseconds.
	int64_t frequency; // Hertz, while looking forward.
	bool off_cpu; // Record waits, while looking forward.
	const char *select;
	const char *name; // With one, the copy also goes to the agent's destinations.
	const char *reason;
};

// Takes one parameter; an empty value is as none. `now` is the Unix time that "5m" and "now" count
// from. Both functions fail with EINVAL, and name the parameter.
bool trigger_request_set(struct trigger_request *request, const char *key, const char *value,
			 int64_t now, struct error *err);
// Whether the parameters go together.
bool trigger_request_check(const struct trigger_request *request, struct error *err);

// Whether it is printable UTF-8 of at most `limit` bytes. NULL is.
bool trigger_check_text(const char *key, const char *text, size_t limit, struct error *err);
