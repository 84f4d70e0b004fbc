// Decides from a request's head whether it may go on.
#pragma once

#include "net/server.h"

// Returns the request's route, or NULL with a refusal in *reply. `tcp` says whether a browser could
// have sent it.
const struct server_route *server_guard(const struct server_config *config, bool tcp,
					const struct server_head *head, struct server_reply *reply);

// Its pieces, for server_config.admits. A check that fails has put its refusal in *reply.

// The bearer token, or the password if the route takes that, or NULL. The caller frees it.
char *server_offered_token(const struct server_route *route, const struct server_head *head);
void server_ask_for_token(bool offered, struct server_reply *reply); // 401.
// That Origin, if there is one, matches Host.
bool server_check_origin(const struct server_head *head, struct server_reply *reply);
// The same, and that Host is a name of ours: what a request with no token must pass.
bool server_check_browser(const struct server_config *config, const struct server_head *head,
			  struct server_reply *reply);
