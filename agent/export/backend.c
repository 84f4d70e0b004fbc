#include "agent/export/backend.h"

#include <errno.h>
#include <strings.h>

#include "base/text.h"
#include "net/url.h"

#define MAX_HEADERS 32
#define MAX_HEADER_BYTES (16 * KIB)
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define TENANT_HEADER "X-Scope-OrgID"

// Pyroscope lets a tenant send 2 MB in one go, and gRPC's usual limit, which a receiver's next hop
// may have, is 4 MiB.
static const struct {
	const char *name, *prefix, *help;
	int64_t request_size, max_age;
} kinds[BACKEND_KINDS] = {
	[BACKEND_PYROSCOPE] = { "pyroscope", "pyroscope-", "upload to this Pyroscope server", MIB,
				HOUR },
	[BACKEND_PARCA] = { "parca", "parca-", "upload to this Parca server", 3 * MIB },
	[BACKEND_OTLP] = { "otlp", "otlp-", "upload to this OTLP/HTTP receiver", 3 * MIB },
};

static void add_rows(const struct backend *backend, const struct option_spec *row,
		     option_rows *rows, struct arena *names)
{
	for (; row->name; row++) {
		SCOPED(mem_release) char *name = mem_printf("%s-%s", backend->name, row->name);
		vec_push(rows, *row);
		rows->items[rows->count - 1].name = arena_copy(names, name, strlen(name));
	}
}

void backend_init(struct backend *b, enum backend_kind kind, option_rows *rows, struct arena *names)
{
	static const char *const signals[] = { "all", "profiles", "metrics", NULL };
	static const char *const versions[] = { "1.10", "1.9", "1.8", NULL };
	*b = (struct backend){ .name = kinds[kind].name,
			       .client.flag_prefix = kinds[kind].prefix,
			       .request_size = kinds[kind].request_size,
			       .max_age = kinds[kind].max_age };
	const struct option_spec common[] = {
		{ "token-file", OPTION_TEXT, &b->client.token_file, "FILE",
		  "send it the bearer token in this file, which may change" },
		{ "user", OPTION_TEXT, &b->client.user, "USER",
		  "use basic authentication, with the token as the password" },
		{ "header", OPTION_LIST, &b->headers, "KEY:VALUE", "send it this header" },
		{ "ca-file", OPTION_TEXT, &b->client.ca_file, "FILE",
		  "trust these PEM certificates instead of the system's" },
		{ "cert-file", OPTION_TEXT, &b->client.cert_file, "FILE",
		  "present this PEM client certificate" },
		{ "key-file", OPTION_TEXT, &b->client.key_file, "FILE",
		  "its private key, unless that is in the same file" },
		{ "request-size", OPTION_SIZE, &b->request_size, "SIZE",
		  "split what is larger than this before compression", 4 * KIB, 32 * MIB },
		{ "max-age", OPTION_DURATION, &b->max_age, "D",
		  "drop what is older than this; 0 is no limit" },
		{ "drop-label", OPTION_LIST, &b->dropped_labels, "KEY", "leave out this label" },
		{ NULL },
	};
	const struct option_spec keep = { "keep-label", OPTION_LIST, &b->kept_labels, "KEY",
					  "send a label that has many values, such as pid" };
	const struct option_spec own[BACKEND_KINDS][3] = {
		[BACKEND_PYROSCOPE] = { keep,
					{ "tenant", OPTION_TEXT, &b->tenant, "ID",
					  "send this as " TENANT_HEADER } },
		[BACKEND_PARCA] = { keep },
		[BACKEND_OTLP] = { { "signals", OPTION_CHOICE, &b->signals, NULL,
				     "what to send; GPU readings are metrics", .choices = signals },
				   { "version", OPTION_CHOICE, &b->version, NULL,
				     "the receiver's release of the protocol; 1.10 is also later "
				     "ones",
				     .choices = versions } },
	};
	vec_push(rows,
		 (struct option_spec){ b->name, OPTION_TEXT, &b->url, "URL", kinds[kind].help });
	add_rows(b, common, rows, names);
	add_rows(b, own[kind], rows, names);
}

// Takes "Name: value", and "name=value" as OpenTelemetry's variables have it. NULL if it is
// neither.
static const char *header_value(const char *header, size_t *name_length)
{
	*name_length = strspn(header, LETTERS_AND_DIGITS "-_.");
	const char *at = header + *name_length + strspn(header + *name_length, " ");
	if (!*name_length || (*at != ':' && *at != '='))
		return NULL;
	at += 1 + strspn(at + 1, " ");
	return *at ? at : NULL;
}

static bool check_header(const struct backend *backend, const char *header, bool has_credentials,
			 struct error *err)
{
	size_t length, size = strlen(header);
	if (!header_value(header, &length) || size > MAX_HEADER_BYTES ||
	    !text_is_clean(header, size))
		return error_set(err, EINVAL,
				 "give one line of at most 16KiB, such as 'X-Team: a'");
	const char *taken[] = { "Content-Type", "Content-Encoding", "Content-Length",
				has_credentials ? "Authorization" : "",
				backend->tenant ? TENANT_HEADER : "" };
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		if (strlen(taken[i]) == length && strncasecmp(header, taken[i], length) == 0)
			return error_set(err, EINVAL, "%s is set already, by %s", taken[i],
					 *taken[i] == 'C' ? "the agent" : "another flag");
	return true;
}

static bool check_keys(const struct backend *backend, const char *flag, const text_list *keys,
		       struct error *err)
{
	vec_each(key, keys)
		if (!**key || (*key)[strspn(*key, LETTERS_AND_DIGITS "_")])
			return error_set(
				err, EINVAL,
				"--%s-%s: \"%.64s\" is not one label as perfsnap names it, "
				"such as pod_uid",
				backend->name, flag, *key);
	return true;
}

static bool check_url(const struct backend *backend, const struct url *url, struct error *err)
{
	static const char *const routes[] = { "/v1development/profiles", "/v1/metrics",
					      "/push.v1.PusherService/Push" };
	const struct client_config *client = &backend->client;
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (text_ends_with(url->name, routes[i]))
			return error_set(err, EINVAL, "--%s: give the base address, without %s",
					 backend->name, routes[i]);
	if (!url->secure && (client->ca_file || client->cert_file))
		return error_set(err, EINVAL, "--%s-%s needs a --%s that starts with https://",
				 backend->name, client->ca_file ? "ca-file" : "cert-file",
				 backend->name);
	return true;
}

bool backend_check(const struct backend *backend, struct error *err)
{
	if (!backend->url)
		return true;
	SCOPED(url_deinit) struct url url = { 0 };
	if (!url_init(&url, backend->url, err))
		return error_wrap(err, "--%s", backend->name);
	if (backend->headers.count > MAX_HEADERS)
		return error_set(err, E2BIG, "--%s-header: more than the limit of %d",
				 backend->name, MAX_HEADERS);
	vec_each(header, &backend->headers)
		if (!check_header(backend, *header,
				  url.has_credentials || backend->client.token_file, err))
			return error_wrap(err, "--%s-header", backend->name);
	if (backend->tenant && !text_is_clean(backend->tenant, strlen(backend->tenant)))
		return error_set(err, EINVAL, "--%s-tenant must be printable", backend->name);
	return check_url(backend, &url, err) &&
	       check_keys(backend, "drop-label", &backend->dropped_labels, err) &&
	       check_keys(backend, "keep-label", &backend->kept_labels, err) &&
	       client_config_check(&backend->client, err);
}

static void add_line(text_list *lines, struct arena *arena, const char *name, size_t length,
		     const char *value)
{
	SCOPED(mem_release) char *line = mem_printf("%.*s: %s", (int)length, name, value);
	vec_push(lines, arena_copy(arena, line, strlen(line)));
}

void backend_list_headers(const struct backend *backend, text_list *lines, struct arena *arena)
{
	vec_each(header, &backend->headers) {
		size_t length;
		const char *value = header_value(*header, &length);
		if (value)
			add_line(lines, arena, *header, length, value);
	}
	if (backend->tenant)
		add_line(lines, arena, TENANT_HEADER, strlen(TENANT_HEADER), backend->tenant);
}
