// A small HTTP server on libmicrohttpd. One thread of its own moves all bytes. Handlers that may
// block run in lanes, each with fixed threads and a bounded queue, so that one kind of work cannot
// hold up another. Their large replies are compressed for clients that accept it.
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/vec.h"

#define SERVER_MAX_LANES 8

struct server;

struct server_pair {
	const char *name, *value;
};

// A request's first line and headers. One that is absent is NULL.
struct server_head {
	const char *method, *path, *host, *origin, *authorization;
	const char *password; // Of basic authentication.
	const char *cookies, *fetch_site, *content_type, *content_encoding, *accept_encoding;
	bool tls;
};

// Valid while the handler runs.
struct server_request {
	const struct server_route *route;
	VEC(struct server_pair) arguments; // Of the query string, decoded. No value is NULL.
	struct buf body;
	int socket; // For getsockopt() and poll() only.
	struct server_head head;
};

// Starts as an empty 200 of plain text.
struct server_reply {
	int status;
	const char *content_type; // Not copied.
	struct buf body;
	VEC(struct server_pair) headers;
	struct arena texts;
};

// A table of these ends with a NULL path.
struct server_route {
	const char *method; // "GET" also serves HEAD.
	const char *path;
	void (*handle)(void *context, const struct server_request *request,
		       struct server_reply *reply);
	const struct server_lane *lane; // NULL: on the server's thread, so it must not block.
	size_t max_body;
	bool open; // Served to anyone, with no check of token, Host or Origin.
	// Asks, on the server's thread and at most once, for server_resume() of a deferred request:
	// its client has hung up, or the server is stopping. Another thread may have just done so.
	void (*abandon)(void *context, const struct server_request *request);
	// Also takes the token as the password of basic authentication, for clients that can send
	// no other.
	bool basic;
	int role; // For accepts_token() or admits() to make sense of.
};

// Routes that point at the same one share it. A request that finds it full gets 429.
struct server_lane {
	unsigned threads, queue;
};

// The pointers are borrowed for the server's life. A limit left at 0 takes its default.
struct server_config {
	const struct server_route *routes;
	void *context; // For the handlers, accepts_token() and admits().

	// Judges a bearer token, on the server's thread. With NULL no token is asked for; a TCP
	// server then checks Host and Origin, and listens beyond loopback only if anonymous is set.
	bool (*accepts_token)(void *context, const struct server_route *route, const char *token);
	bool anonymous;
	// What Host may say besides an address, localhost and this machine's name. "*" is any.
	const char *const *hosts;
	size_t host_count;

	// Takes the place of all the checks above, which server_guard.h has in pieces. On the
	// server's thread. With false, it has put the refusal in *reply.
	bool (*admits)(void *context, const struct server_config *config,
		       const struct server_route *route, const struct server_head *head,
		       struct server_reply *reply);

	// PEM files, which are read for each new connection; or NULL for plain HTTP.
	const char *tls_certificate_file, *tls_key_file;

	unsigned max_connections; // 64. Further ones wait in the kernel's queue.
	size_t max_buffered; // 1 MiB, of all requests' bodies together. Past it: 429.
	// No limit. Bytes of a lane's replies that clients have yet to read. Past it, it gives 429.
	size_t max_unread;
	// 30 s: for a request's head, for silence, and for a body on top of 1 s for each 16 KiB.
	int64_t timeout;
};

// Starts serving on a listening socket, which it owns from now on even if it fails. NULL means *err
// is set, with the code EACCES for a socket beyond loopback with neither a token nor `anonymous`.
struct server *server_create(int fd, const struct server_config *config, struct error *err);
// Accepts NULL. It waits for requests that are in a lane or deferred to be answered, and then
// up to 5 s for their clients to read the replies.
void server_destroy(struct server *server);

// Appends Prometheus metrics whose names start with `prefix`. From any thread.
void server_metrics(const struct server *server, const char *prefix, struct buf *out);

// For a handler: its return sends nothing, and the request then holds no thread and has no
// deadline. The request, but for its body, and the reply stay valid until server_resume().
void server_defer(const struct server_request *request);
// Sends a deferred request's reply. Exactly once, from any thread, even before the handler returns.
void server_resume(const struct server_request *request);

// The last value given, or NULL.
const char *server_argument(const struct server_request *request, const char *name);
// Whether the client has hung up, so that long work can stop.
bool server_request_abandoned(const struct server_request *request);

void server_reply_header(struct server_reply *reply, const char *name, const char *value);
// Replaces the body with one line of plain text. 429 and 503 also get Retry-After.
void server_reply_line(struct server_reply *reply, int status, const char *fmt, ...) PRINTF(3, 4);
