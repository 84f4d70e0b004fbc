// The forms in which profiles are uploaded to other backends. Each appends, and none compresses.
#pragma once

#include "profile/profile.h"

// Releases of the protocol that number fields differently. The first stands for later ones too.
enum otlp_version { OTLP_1_10, OTLP_1_9, OTLP_1_8 };

// pprof whose samples have no labels.
bool pprof_write_bare(const struct profile *profile, struct buf *out, struct error *err);

// As the format otlp, and each Profile has an id, by which a receiver may know a repeat.
bool otlp_write_upload(const struct profile *profile, enum otlp_version version, struct buf *out,
		       struct error *err);

// The profile's series, as an ExportMetricsServiceRequest.
bool otlp_write_metrics(const struct profile *profile, struct buf *out, struct error *err);
