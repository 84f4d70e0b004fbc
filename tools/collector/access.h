// Who may do what: tokens for each role, and the cookies that stand in for them. See
// docs/access.md.
#pragma once

#include "tools/collector/routes.h"

#define ACCESS_ROLES 3

struct access_config {
	const char *admin_file; // For every role.
	const char *role_files[ACCESS_ROLES]; // By enum route_role.
	bool anonymous; // A role with no file is open to everyone.
};

struct access; // For the server's thread alone.

bool access_has_tokens(const struct access_config *config);

struct access *access_create(const struct access_config *config, struct error *err);
void access_destroy(struct access *access); // Accepts NULL.

// For server_config.admits. The context is the collector.
bool access_admits(void *context, const struct server_config *config,
		   const struct server_route *route, const struct server_head *head,
		   struct server_reply *reply);

extern const struct server_route session_routes[];
