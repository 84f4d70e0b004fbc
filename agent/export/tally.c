#include "agent/export/tally.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"

#define PREFIX "perfsnap_agent_"

static const struct {
	const char *label, *why;
} reasons[DROP_REASONS] = {
	[DROP_FULL] = { "spool_full", "the spool has reached --spool-size" },
	[DROP_DISK] = { "disk", "it could not be written" },
	[DROP_DAMAGED] = { "damaged", "its spool file is damaged" },
	[DROP_REFUSED] = { "refused", "it was refused for good" },
	[DROP_OVERLOAD] = { "overload", "the disk does not keep up" },
	[DROP_ENCODING] = { "encoding", "it could not be encoded" },
	[DROP_PARTLY_REFUSED] = { "partly_refused", "it was refused for good" },
	[DROP_TOO_OLD] = { "too_old", "it is too old" },
};

void tally_delivery(struct tally *tally, size_t bytes)
{
	tally->delivered++;
	tally->delivered_bytes += bytes;
	tally->delivered_at = clock_wall();
}

void tally_drop(struct tally *tally, enum drop_reason reason, uint64_t count, const char *detail)
{
	tally->dropped[reason] += count;
	int64_t now = clock_monotonic();
	if (now < tally->next_log[reason])
		return;
	tally->next_log[reason] = now + MINUTE;
	log_warning("dropped %sa snapshot for the %s (%llu so far) because %s%s%s",
		    reason == DROP_PARTLY_REFUSED ? "part of " : "", tally->title,
		    (unsigned long long)tally->dropped[reason], reasons[reason].why,
		    detail ? ": " : "", detail ? detail : "");
}

static const struct {
	const char *name, *type, *help;
} families[] = {
	{ PREFIX "delivered_snapshots_total", "counter", "Snapshots that reached a destination." },
	{ PREFIX "delivered_bytes_total", "counter", "Their size." },
	{ PREFIX "delivery_failures_total", "counter", "Uploads and writes that failed." },
	{ PREFIX "delivery_up", "gauge", "0 while a destination is failing." },
	{ PREFIX "last_delivery_timestamp_seconds", "gauge", "When a snapshot last reached it." },
	{ PREFIX "spool_snapshots", "gauge", "Snapshots that wait for delivery." },
	{ PREFIX "spool_bytes", "gauge", "Disk space that counts against the spool's cap." },
	{ PREFIX "spool_memory_bytes", "gauge", "Snapshots that wait in memory for want of disk." },
};

static double family_value(const struct tally *tally, size_t family)
{
	const double values[ARRAY_SIZE(families)] = {
		tally->delivered,
		tally->delivered_bytes,
		tally->failures,
		!tally->failing,
		(double)tally->delivered_at / SECOND,
		tally->waiting,
		tally->disk_bytes,
		tally->memory_bytes,
	};
	return values[family];
}

void tally_write_metrics(const struct tally *tallies, size_t count, struct buf *out)
{
	if (!count)
		return;
	for (size_t f = 0; f < ARRAY_SIZE(families); f++) {
		metrics_header(out, families[f].name, families[f].type, families[f].help);
		for (size_t i = 0; i < count; i++) {
			const char *labels[] = { "destination", tallies[i].destination, NULL };
			metrics_value(out, families[f].name, labels, family_value(&tallies[i], f));
		}
	}
	const char *name = PREFIX "dropped_snapshots_total";
	metrics_header(out, name, "counter", "Snapshots that will never reach a destination.");
	for (size_t i = 0; i < count; i++) {
		for (size_t r = 0; r < DROP_REASONS; r++) {
			const char *labels[] = { "destination", tallies[i].destination, "reason",
						 reasons[r].label, NULL };
			metrics_value(out, name, labels, (double)tallies[i].dropped[r]);
		}
	}
}
