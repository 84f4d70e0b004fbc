// An HTTP client for one server, over libcurl. It keeps its connection between requests unless one
// times out, speaks only http and https, and never follows a redirect. docs/delivery.md covers
// proxies and TLS.
#pragma once

#include "base/buf.h"
#include "base/clock.h"
#include "base/options.h"

#define CLIENT_CONNECT_TIMEOUT (10 * SECOND)
#define CLIENT_DEFAULT_STALL (30 * SECOND)
#define CLIENT_DEFAULT_MAX_REPLY MIB

// Paths, each NULL when unused. The files may change: the token is read for each request, and the
// others for each connection.
struct client_config {
	const char *token_file, *ca_file, *cert_file, *key_file;
	const char *user; // Not a path. The token is then this user's password, for basic auth.
	const char *flag_prefix; // For messages: "parca-" names --parca-ca-file. NULL is as "".
};

#define CLIENT_OPTION_ROWS 5 // The closing row included.

// Fills in the table of --token-file, --ca-file, --cert-file and --key-file, which set *config.
void client_options(struct client_config *config, struct option_spec table[CLIENT_OPTION_ROWS]);
// Whether the flags fit together and name readable files. A failure names the flag.
bool client_config_check(const struct client_config *config, struct error *err);

struct client; // For one thread at a time, but see client_cancel().

// The URL may have a path, which goes before each request's, a query, and a user and password for
// basic authentication. config may be NULL. Neither needs to outlive the call, which connects to
// nothing.
struct client *client_create(const char *url, const struct client_config *config,
			     struct error *err);
struct client *client_create_unix(const char *socket_path, struct error *err);
void client_destroy(struct client *client); // Accepts NULL.

static inline void client_release(struct client **client)
{
	client_destroy(*client);
}

// The server as messages name it, with no credentials. It lasts as long as the client.
const char *client_name(const struct client *client);

struct client_request {
	const char *path; // "/api/v1/snapshots"; already escaped.
	const char *const *query; // NULL, or key, value, ..., NULL. A NULL value omits its key.
	const char *const *headers; // NULL, or "Name: value", ..., NULL.
	const char *content_type; // Makes it a POST of the body; NULL is a GET.
	const void *body;
	size_t body_size;
	int64_t timeout; // For all of it; 0 is none.
	int64_t stall; // The longest time in which no byte moves; 0 is CLIENT_DEFAULT_STALL.
	size_t max_reply; // Bytes of body, once decompressed; 0 is CLIENT_DEFAULT_MAX_REPLY.
	const char *method; // In place of GET or POST, such as "PUT" or "DELETE"; but not "HEAD".
	// If set, it gets the body of a 2xx reply as it arrives, in pieces of any size and with no
	// limit. Other replies are kept as usual. Returning false ends the request with its error.
	bool (*on_piece)(void *context, const uint8_t *data, size_t size, struct error *err);
	void *context;
};

struct client_reply {
	int status;
	struct buf body;
	char content_type[128];
	int64_t retry_after; // Nanoseconds from now, at most a day; 0 if the server did not say.
};

void client_reply_deinit(struct client_reply *reply);

// Blocks. It is true when a whole reply came, whatever its status. *reply must be all zeros or an
// earlier reply, and needs client_reply_deinit() either way. err->code is ECANCELED, ETIMEDOUT,
// ECONNREFUSED (nothing was sent: no such host, no listener, or TLS failed), EFBIG (past max_reply;
// the status is set), EINVAL, EIO, or what on_piece set.
bool client_send(struct client *client, const struct client_request *request,
		 struct client_reply *reply, struct error *err);

#define CLIENT_MAX_CALLS 32

struct client_call {
	const void *body;
	size_t body_size;
	// Start them as zeros. They are as client_send() leaves them.
	bool answered;
	struct client_reply reply;
	struct error err;
};

// Posts each body as `request` says, all at once: over one connection with HTTP/2, and otherwise
// over one each. A stall is a time in which none of them moves.
void client_send_calls(struct client *client, const struct client_request *request,
		       struct client_call *calls, size_t count);

// A header or trailer of client_send()'s reply, or "". It lasts until the next call on the client.
const char *client_header(const struct client *client, const char *name);

// Whether the status is 2xx. If not, *err has it and the start of what the server said.
bool client_reply_check(const struct client *client, const struct client_reply *reply,
			struct error *err);

// From any thread. The request under way, and every later one, fails at once with ECANCELED.
void client_cancel(struct client *client);

// A Retry-After value, in seconds or as a date, as for client_reply. `now` is Unix nanoseconds.
int64_t client_parse_retry_after(const char *value, int64_t now);
