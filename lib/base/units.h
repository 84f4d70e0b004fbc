// Numbers, durations, sizes and times as people write them.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

// Each takes the whole text or fails with a message that quotes it and shows a good form.
bool units_parse_integer(const char *text, int64_t *value, struct error *err);
bool units_parse_real(const char *text, double *value, struct error *err);
bool units_parse_duration(const char *text, int64_t *ns, struct error *err); // 500ms 1.5s 1h30m 7d
bool units_parse_size(const char *text, int64_t *bytes, struct error *err); // 4096 64K 16MiB 1GB
// RFC 3339, Unix nanoseconds, "now", or a duration before `now`.
bool units_parse_time(const char *text, int64_t now, int64_t *ns, struct error *err);

// Returned by value, so that units_duration(ns).text can be an argument of printf.
struct units_text {
	char text[48];
};

struct units_text units_duration(int64_t ns); // 1.5s
struct units_text units_size(int64_t bytes); // 16MiB
struct units_text units_time(int64_t ns); // 2026-01-02T03:04:05.678Z
