#include "net/server_guard.h"

#include <arpa/inet.h>

#include "base/text.h"
#include "net/listen.h"

static const struct server_route *find_route(const struct server_route *routes,
					     const struct server_head *head,
					     struct server_reply *reply)
{
	const char *method = strcmp(head->method, "HEAD") == 0 ? "GET" : head->method;
	SCOPED(buf_deinit) struct buf allowed = { 0 };
	for (const struct server_route *route = routes; route->path; route++) {
		if (strcmp(route->path, head->path) != 0)
			continue;
		if (strcmp(route->method, method) == 0)
			return route;
		buf_printf(&allowed, "%s%s", allowed.size ? ", " : "", route->method);
	}
	if (allowed.size) {
		server_reply_line(reply, 405, "this path takes %s", buf_text(&allowed));
		server_reply_header(reply, "Allow", buf_text(&allowed));
	} else {
		server_reply_line(reply, 404, "there is nothing at %.200s", head->path);
	}
	return NULL;
}

char *server_offered_token(const struct server_route *route, const struct server_head *head)
{
	static const char scheme[] = "Bearer ";
	if (route->basic && head->password)
		return mem_string(head->password);
	if (!head->authorization || strncasecmp(head->authorization, scheme, strlen(scheme)) != 0)
		return NULL;
	SCOPED(mem_release) char *token = mem_string(head->authorization + strlen(scheme));
	return mem_string(text_trim(token));
}

void server_ask_for_token(bool offered, struct server_reply *reply)
{
	server_reply_line(reply, 401, offered ? "the token is wrong" : "a bearer token is needed");
	server_reply_header(reply, "WWW-Authenticate", "Bearer realm=\"perfsnap\"");
}

// A web page can point a name of its own at this machine and then read from it as its own origin.
// It cannot do that with an address, or with a name that is ours.
static bool host_is_ours(const struct server_config *config, const char *header)
{
	char host[LISTEN_MAX_HOST], machine[LISTEN_MAX_HOST] = "";
	struct in6_addr address;
	if (!listen_split(header, host, &(int){ 0 }))
		return false;
	if (text_ends_with(host, "."))
		host[strlen(host) - 1] = 0;
	for (size_t i = 0; i < config->host_count; i++)
		if (strcmp(config->hosts[i], "*") == 0 || strcasecmp(config->hosts[i], host) == 0)
			return true;
	gethostname(machine, sizeof(machine) - 1);
	return inet_pton(AF_INET, host, &address) == 1 ||
	       inet_pton(AF_INET6, host, &address) == 1 || strcasecmp(host, "localhost") == 0 ||
	       strcasecmp(host, machine) == 0;
}

bool server_check_browser(const struct server_config *config, const struct server_head *head,
			  struct server_reply *reply)
{
	if (head->host && !host_is_ours(config, head->host)) {
		server_reply_line(reply, 403,
				  "this server has no token, and does not answer to the name in "
				  "\"Host: %.100s\"; give it a token, or allow the name",
				  head->host);
		return false;
	}
	return server_check_origin(head, reply);
}

bool server_check_origin(const struct server_head *head, struct server_reply *reply)
{
	const char *site = head->origin ? strstr(head->origin, "://") : NULL;
	if (head->origin && (!site || !head->host || strcasecmp(site + 3, head->host) != 0)) {
		server_reply_line(reply, 403, "requests from pages of \"%.100s\" are refused",
				  head->origin);
		return false;
	}
	return true;
}

const struct server_route *server_guard(const struct server_config *config, bool tcp,
					const struct server_head *head, struct server_reply *reply)
{
	const struct server_route *route = find_route(config->routes, head, reply);
	if (!route || route->open)
		return route;
	if (config->admits)
		return config->admits(config->context, config, route, head, reply) ? route : NULL;
	if (!config->accepts_token)
		return !tcp || server_check_browser(config, head, reply) ? route : NULL;
	SCOPED(mem_release) char *token = server_offered_token(route, head);
	if (token && config->accepts_token(config->context, route, token))
		return route;
	server_ask_for_token(token, reply);
	return NULL;
}
