// A request's method, path, Host, Origin and Authorization, one a line: it is routed or refused.
#include "net/server_guard.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_sesame(void *context, const struct server_route *route, const char *token)
{
	(void)context;
	(void)route;
	return strcmp(token, "sesame") == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct server_route routes[] = { { "GET", "/a" }, { "POST", "/a" }, { 0 } };
	SCOPED(buf_deinit) struct buf text = { 0 };
	buf_append(&text, data, size);
	char *rest = buf_text(&text), *lines[5];
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		lines[i] = strsep(&rest, "\n");
	struct server_head head = { lines[0], lines[1], lines[2], lines[3], lines[4] };

	for (int guarded = 0; head.path && guarded < 2; guarded++) {
		struct server_config config = { routes, NULL, guarded ? is_sesame : NULL };
		struct server_reply reply = { 0 };
		bool routed = server_guard(&config, true, &head, &reply) != NULL;
		bool has_token = head.authorization && strstr(head.authorization, "sesame");
		if (routed == (reply.status >= 400) || (routed && guarded && !has_token))
			abort();
		buf_deinit(&reply.body);
		vec_free(&reply.headers);
		arena_deinit(&reply.texts);
	}
	return 0;
}
