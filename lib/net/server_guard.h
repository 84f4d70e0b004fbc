// Decides from a request's head whether it may go on. For server.c.
#pragma once

#include "net/server.h"

// A header that is absent is NULL.
struct server_head {
	const char *method, *path, *host, *origin, *authorization;
	const char *password; // Of basic authentication.
};

// Returns the request's route, or NULL with a refusal in *reply. `tcp` says whether a browser could
// have sent it.
const struct server_route *server_guard(const struct server_config *config, bool tcp,
					const struct server_head *head, struct server_reply *reply);
