// The flags of a server that is not our collector. See docs/backends.md.
#pragma once

#include "net/client.h"

enum backend_kind { BACKEND_PYROSCOPE, BACKEND_PARCA, BACKEND_OTLP, BACKEND_KINDS };

enum otlp_signals { OTLP_ALL_SIGNALS, OTLP_ONLY_PROFILES, OTLP_ONLY_METRICS };

struct backend {
	const char *name; // Of its first flag, with which the others start.
	const char *url; // NULL if it is not used.
	struct client_config client;
	text_list headers, dropped_labels, kept_labels;
	int64_t request_size, max_age;
	const char *tenant;
	int signals; // enum otlp_signals
	int version; // enum otlp_version
};

typedef VEC(struct option_spec) option_rows;

// Sets the defaults, and appends the flags. Their names live in the arena.
void backend_init(struct backend *backend, enum backend_kind kind, option_rows *rows,
		  struct arena *names);
// After the flags are read. A failure names the flag, and never quotes a header's value.
bool backend_check(const struct backend *backend, struct error *err);

// Appends the "Name: value" lines that the flags ask for. They live in the arena.
void backend_list_headers(const struct backend *backend, text_list *lines, struct arena *arena);
