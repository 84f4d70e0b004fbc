#include "agent/gpu/amd_sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"

#define AMD_VENDOR "0x1002"
#define MAX_TEMPERATURE_SENSORS 8

// A file in /sys gives at most a page, in one read.
struct contents {
	char text[4 * KIB + 1];
	size_t size;
};

static int32_t load_at(int dir, const char *path, struct contents *out)
{
	SCOPED(fd_release) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, out->text, sizeof(out->text) - 1);
	out->size = MAX(size, 0);
	out->text[out->size] = 0;
	if (size >= 0)
		return PERFSNAP_OK;
	return errno == ENOENT || errno == EOPNOTSUPP || errno == EINVAL ? PERFSNAP_ABSENT
									 : PERFSNAP_FAILED;
}

static int32_t load(const char *folder, const char *name, struct contents *out)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return load_at(AT_FDCWD, path, out);
}

static bool holds(const char *folder, const char *name, const char *expected)
{
	struct contents file;
	return load(folder, name, &file) == PERFSNAP_OK &&
	       strcmp(text_trim(file.text), expected) == 0;
}

static int compare_cards(const void *a, const void *b)
{
	return strcmp(((const struct amd_card *)a)->address, ((const struct amd_card *)b)->address);
}

void amd_sysfs_find_cards(amd_card_list *cards)
{
	// Card numbers have holes, where a boot console or a removed device was.
	SCOPED(globfree) glob_t found = { 0 };
	glob("/sys/class/drm/card[0-9]*/device", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && cards->count < PERFSNAP_MAX_DEVICES; i++) {
		const char *folder = found.gl_pathv[i];
		// Connectors (card0-DP-1) and partitions have no vendor.
		if (!holds(folder, "vendor", AMD_VENDOR))
			continue;
		SCOPED(mem_release) char *device = realpath(folder, NULL);
		if (!device)
			continue;
		struct amd_card card;
		text_copy(card.address, sizeof(card.address), strrchr(device, '/') + 1);
		text_copy(card.folder, sizeof(card.folder), folder);
		vec_push(cards, card);
	}
	vec_sort(cards, compare_cards);
}

void amd_sysfs_model(const struct amd_card *card, char *out, size_t capacity)
{
	struct contents file;
	load(card->folder, "product_name", &file);
	const char *name = text_trim(file.text);
	if (!*name || !text_is_clean(name, strnlen(name, capacity - 1))) {
		load(card->folder, "device", &file);
		name = text_trim(file.text);
	}
	text_copy(out, capacity, name);
}

// Adds the integer that starts the text, times scale, if `suffix` follows it.
static bool add_number(const char *text, const char *suffix, double scale, double *sum)
{
	char *end;
	errno = 0;
	long long number = strtoll(text, &end, 10);
	if (errno || end == text || (*end && strncasecmp(end, suffix, strlen(suffix)) != 0))
		return false;
	*sum += (double)number * scale;
	return true;
}

// Lines are like "1: 1700Mhz *", and the star marks the level in use.
static bool parse_clock(const char *text, double *hertz)
{
	const char *star = strchr(text, '*');
	const char *colon = star ? memrchr(text, ':', star - text) : NULL;
	return colon && add_number(colon + 1, "mhz", 1e6, hertz);
}

static bool parse_ecc(const char *text, double answers[2])
{
	const char *correctable = strstr(text, "ce:"), *uncorrectable = strstr(text, "ue:");
	return correctable && uncorrectable && add_number(correctable + 3, "\n", 1, &answers[0]) &&
	       add_number(uncorrectable + 3, "\n", 1, &answers[1]);
}

// The table starts with a 16-bit size, a format and a revision.
static int32_t parse_throttle(const uint8_t *table, size_t size, double *answer)
{
	uint32_t bits;
	if (size >= 4 && (table[2] != 1 || table[3] > 3))
		return PERFSNAP_ABSENT;
	if (size < AMD_THROTTLE_OFFSET + sizeof(bits))
		return PERFSNAP_FAILED;
	memcpy(&bits, table + AMD_THROTTLE_OFFSET, sizeof(bits));
	*answer += bits;
	return PERFSNAP_OK;
}

int32_t amd_sysfs_parse(enum amd_probe probe, const char *text, size_t size, double answers[2])
{
	switch (probe) {
	case AMD_THROTTLE:
		return parse_throttle((const uint8_t *)text, size, answers);
	case AMD_SHADER_CLOCK:
	case AMD_MEMORY_CLOCK:
		return parse_clock(text, answers) ? PERFSNAP_OK : PERFSNAP_FAILED;
	case AMD_ECC:
		return parse_ecc(text, answers) ? PERFSNAP_OK : PERFSNAP_FAILED;
	default:
		return add_number(text, "\n", 1, answers) ? PERFSNAP_OK : PERFSNAP_FAILED;
	}
}

// One probe's search for its files.
struct search {
	const char *folder;
	enum amd_probe probe;
	double *answers;
	struct amd_route *route;
};

// `within` is "", or a folder of the card's with a slash after it.
static int32_t read_file(const struct search *search, const char *within, const char *name)
{
	struct amd_route *route = search->route;
	char *path = route->files[route->count];
	snprintf(path, sizeof(*route->files), "%s%s", within, name);
	struct contents file;
	int32_t status = load(search->folder, path, &file);
	if (status != PERFSNAP_OK)
		return status;
	status = amd_sysfs_parse(search->probe, file.text, file.size, search->answers);
	route->count += status == PERFSNAP_OK;
	return status;
}

static int32_t read_ecc(const struct search *search)
{
	int32_t outcome = PERFSNAP_ABSENT;
	for (size_t i = 0; i < ARRAY_SIZE(amd_ecc_blocks) && outcome != PERFSNAP_FAILED; i++) {
		char name[32];
		snprintf(name, sizeof(name), "%s_err_count", amd_ecc_blocks[i].name);
		int32_t status = read_file(search, "ras/", name);
		if (status != PERFSNAP_ABSENT)
			outcome = status;
	}
	return outcome;
}

static int32_t read_temperature(const struct search *search, const char *monitor)
{
	static const char *const labels[] = { "edge", "junction", "mem" };
	for (int sensor = 1; sensor <= MAX_TEMPERATURE_SENSORS; sensor++) {
		char name[64];
		snprintf(name, sizeof(name), "%stemp%d_label", monitor, sensor);
		if (!holds(search->folder, name, labels[search->probe - AMD_EDGE_TEMPERATURE]))
			continue;
		snprintf(name, sizeof(name), "temp%d_input", sensor);
		return read_file(search, monitor, name);
	}
	return PERFSNAP_ABSENT;
}

static int32_t read_monitor(const struct search *search)
{
	SCOPED(mem_release) char *pattern = mem_printf("%s/hwmon/hwmon*/", search->folder);
	SCOPED(globfree) glob_t found = { 0 };
	if (glob(pattern, 0, NULL, &found) != 0)
		return PERFSNAP_ABSENT;
	const char *monitor = found.gl_pathv[0] + strlen(search->folder) + 1;
	if (search->probe != AMD_POWER)
		return read_temperature(search, monitor);
	// A GPU has the present power, the average, or both. The library prefers the first too.
	int32_t status = read_file(search, monitor, "power1_input");
	return status == PERFSNAP_ABSENT ? read_file(search, monitor, "power1_average") : status;
}

int32_t amd_sysfs_trace(const struct amd_card *card, enum amd_probe probe, double answers[2],
			struct amd_route *route)
{
	static const char *const files[AMD_PROBE_COUNT] = {
		[AMD_BUSY] = "gpu_busy_percent",
		[AMD_MEMORY_USED] = "mem_info_vram_used",
		[AMD_MEMORY_TOTAL] = "mem_info_vram_total",
		[AMD_SHADER_CLOCK] = "pp_dpm_sclk",
		[AMD_MEMORY_CLOCK] = "pp_dpm_mclk",
		[AMD_THROTTLE] = "gpu_metrics",
	};
	route->count = 0;
	struct search search = { card->folder, probe, answers, route };
	if (files[probe])
		return read_file(&search, "", files[probe]);
	return probe == AMD_ECC ? read_ecc(&search) : read_monitor(&search);
}

int32_t amd_sysfs_read(const struct amd_card *card, enum amd_probe probe, double answers[2])
{
	return amd_sysfs_trace(card, probe, answers, &(struct amd_route){ 0 });
}

int32_t amd_sysfs_follow(int folder, const struct amd_route *route, enum amd_probe probe,
			 double answers[2])
{
	int32_t status = PERFSNAP_OK;
	for (size_t i = 0; i < route->count && status == PERFSNAP_OK; i++) {
		struct contents file;
		status = load_at(folder, route->files[i], &file);
		if (status == PERFSNAP_OK)
			status = amd_sysfs_parse(probe, file.text, file.size, answers);
	}
	return status;
}
