// One try at sending a parcel to its server, and what came of it.
#pragma once

#include "agent/export/receiver.h"

struct attempt {
	struct parcel parcel;
	enum verdict verdict;
	int cause; // An HTTP status, or a negated errno.
	int64_t retry_after;
	struct error why;
	// If the server took only some of it, and may take more: the body to send in its place.
	// The caller frees it.
	struct buf rest;
};

// Blocks. `request` has all but the body.
void attempt_send(struct attempt *attempt, const struct receiver *receiver, struct client *client,
		  struct client_request request);
