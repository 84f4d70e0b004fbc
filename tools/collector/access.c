#include "tools/collector/access.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "net/server_guard.h"
#include "tools/collector/collector.h"
#include "tools/collector/cookie.h"
#include "tools/collector/json.h"

#define SESSION_LENGTH DAY
#define EVERY_ROLE ACCESS_ROLES // The place of --admin-token-file among the files.

struct access {
	struct token *files[ACCESS_ROLES + 1]; // NULL where none was given.
	bool open[ACCESS_ROLES];
};

static const struct {
	const char *name, *cookie;
} roles[ACCESS_ROLES] = {
	[ROLE_READ] = { "read", "perfsnap-read" },
	[ROLE_UPLOAD] = { "upload" },
	[ROLE_TRIGGER] = { "trigger", "perfsnap-trigger" },
};

bool access_has_tokens(const struct access_config *config)
{
	bool any = config->admin_file;
	for (int role = 0; role < ACCESS_ROLES; role++)
		any = any || config->role_files[role];
	return any;
}

struct access *access_create(const struct access_config *config, struct error *err)
{
	struct access *access = mem_zeroed(1, sizeof(*access));
	for (int i = 0; i <= EVERY_ROLE; i++) {
		const char *path = i == EVERY_ROLE ? config->admin_file : config->role_files[i];
		if (path && !(access->files[i] = token_create_list(path, err))) {
			access_destroy(access);
			return NULL;
		}
	}
	for (int role = 0; role < ACCESS_ROLES; role++) {
		if (access->files[role] || access->files[EVERY_ROLE])
			continue;
		const char *name = roles[role].name;
		access->open[role] = config->anonymous || !access_has_tokens(config);
		if (access_has_tokens(config))
			log_warning("%s may %s, as there is no --%s-token-file",
				    config->anonymous ? "anyone" : "nobody", name, name);
	}
	return access;
}

void access_destroy(struct access *access)
{
	for (int i = 0; access && i <= EVERY_ROLE; i++)
		token_destroy(access->files[i]);
	free(access);
}

static bool token_allows(const struct access *access, int role, const char *token)
{
	struct token *own = access->files[role], *all = access->files[EVERY_ROLE];
	return (own && token_equals(own, token)) || (all && token_equals(all, token));
}

static bool cookie_allows(const struct access *access, int role, const char *cookies)
{
	struct token *own = access->files[role], *all = access->files[EVERY_ROLE];
	const char *name = roles[role].cookie;
	int64_t now = clock_wall();
	return name && ((own && cookie_is_valid(cookies, name, own, now)) ||
			(all && cookie_is_valid(cookies, name, all, now)));
}

static bool is_known(const struct access *access, const char *token, const char *cookies)
{
	for (int role = 0; role < ACCESS_ROLES; role++)
		if (token_allows(access, role, token) || cookie_allows(access, role, cookies))
			return true;
	return false;
}

// A browser sends cookies whichever page asks it to. SameSite alone would let in other ports of
// this host, and other hosts of its domain.
static bool check_site(const struct server_head *head, struct server_reply *reply)
{
	bool reads = strcmp(head->method, "GET") == 0 || strcmp(head->method, "HEAD") == 0;
	if (!head->fetch_site)
		return server_check_origin(head, reply);
	if (strcmp(head->fetch_site, "same-origin") == 0 ||
	    (reads && strcmp(head->fetch_site, "none") == 0))
		return true;
	server_reply_line(reply, 403, "requests from pages of other sites are refused");
	return false;
}

bool access_admits(void *context, const struct server_config *config,
		   const struct server_route *route, const struct server_head *head,
		   struct server_reply *reply)
{
	const struct access *access = ((const struct collector *)context)->access;
	SCOPED(mem_release) char *token = server_offered_token(route, head);
	if (token_allows(access, route->role, token))
		return true;
	if (access->open[route->role])
		return server_check_browser(config, head, reply);
	if (cookie_allows(access, route->role, head->cookies))
		return check_site(head, reply);
	const char *name = roles[route->role].name;
	if (is_known(access, token, head->cookies))
		server_reply_line(reply, 403,
				  "this token may not %s; that takes one from the collector's "
				  "--%s-token-file",
				  name, name);
	else
		server_ask_for_token(token, reply);
	return false;
}

// `by_cookie` has a bit for each role that the browser holds a cookie for, from this reply on.
static void describe(const struct access *access, const struct server_request *request,
		     unsigned by_cookie, struct server_reply *reply)
{
	SCOPED(mem_release) char *token = server_offered_token(request->route, &request->head);
	reply->content_type = JSON_TYPE;
	buf_puts(&reply->body, "{");
	for (int role = 0; role < ACCESS_ROLES; role++)
		buf_printf(&reply->body, "\"%s\":%s,", roles[role].name,
			   json_bool(access->open[role] || (by_cookie & 1U << role) ||
				     token_allows(access, role, token)));
	buf_printf(&reply->body, "\"signed_in\":%s,\"sign_in\":%s}\n", json_bool(by_cookie),
		   json_bool(access->files[ROLE_READ] || access->files[ROLE_TRIGGER] ||
			     access->files[EVERY_ROLE]));
}

static unsigned cookie_roles(const struct access *access, const struct server_request *request)
{
	unsigned held = 0;
	for (int role = 0; role < ACCESS_ROLES; role++)
		held |= (unsigned)cookie_allows(access, role, request->head.cookies) << role;
	return held;
}

// With no Path, it goes with requests below the folder of this one, under any proxy's prefix.
static void set_cookie(const struct server_request *request, int role, const char *value,
		       struct server_reply *reply)
{
	const char *origin = request->head.origin;
	bool secure = origin ? text_starts_with(origin, "https://") : request->head.tls;
	SCOPED(mem_release)
	char *line = mem_printf("%s=%s; Max-Age=%" PRId64 "; HttpOnly; SameSite=Strict%s",
				roles[role].cookie, value, *value ? SESSION_LENGTH / SECOND : 0,
				secure ? "; Secure" : "");
	server_reply_header(reply, "Set-Cookie", line);
}

static void serve_session(void *context, const struct server_request *request,
			  struct server_reply *reply)
{
	const struct access *access = ((const struct collector *)context)->access;
	describe(access, request, cookie_roles(access, request), reply);
}

static void sign_in(void *context, const struct server_request *request, struct server_reply *reply)
{
	const struct access *access = ((const struct collector *)context)->access;
	if (!check_site(&request->head, reply))
		return;
	const struct buf *body = &request->body;
	SCOPED(mem_release)
	char *token = body->size ? token_parse(body->data, body->size, &(struct error){ 0 }) : NULL;
	unsigned gained = 0;
	for (int role = 0; token && role < ACCESS_ROLES; role++) {
		if (!roles[role].cookie || !token_allows(access, role, token))
			continue;
		SCOPED(mem_release)
		char *value =
			cookie_create(roles[role].cookie, token, clock_wall() + SESSION_LENGTH);
		set_cookie(request, role, value, reply);
		gained |= 1U << role;
	}
	if (gained)
		describe(access, request, gained | cookie_roles(access, request), reply);
	else if (token_allows(access, ROLE_UPLOAD, token))
		server_reply_line(reply, 403, "this token may only upload");
	else
		server_ask_for_token(body->size, reply);
}

static void sign_out(void *context, const struct server_request *request,
		     struct server_reply *reply)
{
	if (!check_site(&request->head, reply))
		return;
	for (int role = 0; role < ACCESS_ROLES; role++)
		if (roles[role].cookie)
			set_cookie(request, role, "", reply);
	describe(((const struct collector *)context)->access, request, 0, reply);
}

const struct server_route session_routes[] = {
	{ "GET", "/api/v1/session", serve_session, .open = true },
	{ "POST", "/api/v1/session", sign_in, .max_body = TOKEN_MAX_BYTES + 16, .open = true },
	{ "DELETE", "/api/v1/session", sign_out, .open = true },
	{ 0 },
};
