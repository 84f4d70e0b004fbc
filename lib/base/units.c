#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"

struct unit {
	const char *name;
	int64_t scale;
};

// A value is printed in the first unit that fits it, so never in one that comes after scale 1.
static const struct unit durations[] = {
	{ "d", DAY },	       { "h", HOUR },	      { "m", MINUTE }, { "s", SECOND },
	{ "ms", MILLISECOND }, { "us", MICROSECOND }, { "ns", 1 },     { NULL },
};
// clang-format off
static const struct unit sizes[] = {
	{ "TiB", GIB * KIB }, { "Ti", GIB * KIB }, { "T", GIB * KIB },
	{ "GiB", GIB }, { "Gi", GIB }, { "G", GIB },
	{ "MiB", MIB }, { "Mi", MIB }, { "M", MIB },
	{ "KiB", KIB }, { "Ki", KIB }, { "K", KIB },
	{ "B", 1 }, { "", 1 },
	{ "kB", 1000 }, { "MB", 1000000 }, { "GB", 1000000000 }, { "TB", 1000000000000 },
	{ NULL },
};
// clang-format on

bool units_parse_integer(const char *text, int64_t *value, struct error *err)
{
	char *end;
	errno = 0;
	*value = strtoll(text, &end, 10);
	if (end == text || *end || errno)
		return error_set(err, EINVAL, "\"%.64s\" is not a whole number", text);
	return true;
}

bool units_parse_real(const char *text, double *value, struct error *err)
{
	char *end;
	*value = strtod(text, &end);
	if (end == text || *end || !isfinite(*value))
		return error_set(err, EINVAL, "\"%.64s\" is not a number", text);
	return true;
}

// Reads one number with its unit, adds it to *total, and steps over it.
static bool take_quantity(const char **text, const struct unit *units, int64_t *total)
{
	char *end;
	size_t digits = strspn(*text, "0123456789.");
	long double number = strtold(*text, &end);
	if (!digits || end != *text + digits)
		return false;
	end += strspn(end, " ");
	size_t length = 0;
	while (isalpha((unsigned char)end[length]))
		length++;
	for (const struct unit *unit = units; unit->name; unit++) {
		if (strlen(unit->name) != length || strncasecmp(unit->name, end, length) != 0)
			continue;
		long double sum = roundl(number * (long double)unit->scale) + (long double)*total;
		if (sum > (long double)(INT64_MAX / 2))
			return false;
		*total = (int64_t)sum;
		*text = end + length + strspn(end + length, " ");
		return true;
	}
	return false;
}

bool units_parse_duration(const char *text, int64_t *ns, struct error *err)
{
	*ns = 0;
	if (strcmp(text, "0") == 0)
		return true;
	for (const char *rest = text; take_quantity(&rest, durations, ns);)
		if (!*rest)
			return true;
	return error_set(err, EINVAL, "\"%.64s\" is not a duration such as 500ms, 10s, 2h or 7d",
			 text);
}

bool units_parse_size(const char *text, int64_t *bytes, struct error *err)
{
	const char *rest = text;
	*bytes = 0;
	if (take_quantity(&rest, sizes, bytes) && !*rest)
		return true;
	return error_set(err, EINVAL, "\"%.64s\" is not a size such as 512KiB, 64MiB or 2GiB",
			 text);
}

static bool parse_rfc3339(const char *text, int64_t *ns)
{
	struct tm fields = { 0 }, zone = { 0 };
	const char *rest = strptime(text, "%Y-%m-%d", &fields);
	if (!rest || !*rest || !strchr("Tt ", *rest))
		return false;
	rest = strptime(rest + 1, "%H:%M:%S", &fields);
	if (!rest || fields.tm_year < 70 || fields.tm_year > 360)
		return false;
	int64_t fraction = 0;
	if (*rest == '.') {
		int64_t scale = SECOND;
		for (rest++; isdigit((unsigned char)*rest); rest++)
			fraction += (*rest - '0') * (scale /= 10);
	}
	rest = *rest == 'z' ? rest + 1 : strptime(rest, "%z", &zone);
	if (!rest || *rest)
		return false;
	int day = fields.tm_mday, leap = fields.tm_sec == 60;
	fields.tm_sec -= leap;
	*ns = (timegm(&fields) + leap - zone.tm_gmtoff) * SECOND + fraction;
	return day == fields.tm_mday; // timegm() turns 30 February into March.
}

// JSON gives times as Unix nanoseconds. A number of seconds is too short to pass for one.
#define LEAST_TIME_DIGITS 16

bool units_parse_time(const char *text, int64_t now, int64_t *ns, struct error *err)
{
	int64_t ago = 0;
	if (strcmp(text, "now") == 0 || units_parse_duration(text, &ago, err)) {
		*ns = now - ago;
		return true;
	}
	size_t digits = strspn(text, "0123456789");
	if (digits >= LEAST_TIME_DIGITS && !text[digits])
		return units_parse_integer(text, ns, err);
	if (parse_rfc3339(text, ns))
		return true;
	return error_set(err, EINVAL,
			 "\"%.64s\" is neither a time such as 2026-01-31T09:30:00Z nor a duration "
			 "ago such as 15m",
			 text);
}

static struct units_text format_quantity(int64_t value, const struct unit *unit)
{
	struct units_text out;
	while (unit->scale > 1 && value / unit->scale == 0)
		unit++;
	snprintf(out.text, sizeof(out.text), "%.4g%s", (double)value / (double)unit->scale,
		 unit->name);
	return out;
}

struct units_text units_duration(int64_t ns)
{
	return ns ? format_quantity(ns, durations) : (struct units_text){ "0s" };
}

struct units_text units_size(int64_t bytes)
{
	return format_quantity(bytes, sizes);
}

struct units_text units_time(int64_t ns)
{
	struct units_text out;
	struct tm fields;
	time_t seconds = MAX(ns, 0) / SECOND;
	size_t length = strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%S",
				 gmtime_r(&seconds, &fields));
	snprintf(out.text + length, sizeof(out.text) - length, ".%03dZ",
		 (int)(MAX(ns, 0) % SECOND / MILLISECOND));
	return out;
}
