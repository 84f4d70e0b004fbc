// The flags that decide how processes are labelled.
#pragma once

#include "agent/labels/label.h"
#include "base/options.h"

enum pod_policy { PODS_OPT_OUT, PODS_OPT_IN, PODS_ALL };
enum unknown_pods { UNKNOWN_PODS_KEEP, UNKNOWN_PODS_DROP };

struct labels_config {
	const char *node, *url; // Either may be NULL, but not with `kubernetes`.
	const char *credentials, *host_root;
	bool kubernetes, no_rank;
	enum pod_policy pods;
	enum unknown_pods unknown_pods;
	text_list pod_labels, given_rank_variables;

	// Set by labels_config_check().
	struct label_texts keys; // NULL for a label that is not given.
	const char *chosen[LABEL_MAX_CHOSEN + 1]; // The pod labels' own keys, and a NULL.
	const char *rank_variables[LABEL_MAX_CHOSEN + 1]; // The same.

	struct arena texts;
	struct option_spec *table;
};

NEVER_NULL struct labels_config *labels_config_create(void); // With the defaults.
void labels_config_destroy(struct labels_config *config);
// Once, after parsing. `labels` (KEY=VALUE) are those of the whole machine, and gain `node`.
bool labels_config_check(struct labels_config *config, text_list *labels, struct error *err);
