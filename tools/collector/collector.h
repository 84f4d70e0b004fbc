// What every handler gets as its context.
#pragma once

#include <stdatomic.h>

#include "net/server.h"
#include "tools/collector/fleet.h"
#include "tools/collector/store.h"

struct collector {
	struct store *store;
	struct fleet *fleet;
	struct alerts *alerts;
	struct server *_Atomic server; // NULL for a moment after the first request can come.
	struct access *access;
	const struct page_file *page;
	int64_t query_memory, query_timeout;
	atomic_bool stopping;

	_Atomic uint64_t stored, duplicates, refused, deferred; // Uploads, by outcome.
	_Atomic uint64_t stored_bytes, queries, query_time;
};

// A table of these ends with a NULL path.
struct page_file {
	const char *path, *content_type;
	const char *data, *end;
};

extern const struct page_file page_files[]; // Linked into the program by mk/web.mk.

typedef void collector_handler(void *context, const struct server_request *request,
			       struct server_reply *reply);
