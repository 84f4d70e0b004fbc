// One request, from its head to its reply.
#include "net/server_state.h"

#include "base/clock.h"
#include "base/units.h"
#include "net/server_compress.h"
#include "net/server_guard.h"

#define TIME_PER_BYTE (SECOND / (int64_t)(16 * KIB))

struct exchange {
	struct server *server;
	struct MHD_Connection *connection;
	struct server_socket *socket;
	struct server_request request;
	struct server_reply reply;
	struct lane *lane;
	size_t unread; // Its part of the lane's.
	struct job job;
	bool answered; // The reply is settled, so what is left of the body is dropped.
	bool deferred, resumed, replying;
	struct loop_watch hangup;
};

static struct exchange *exchange_of(const struct server_request *request)
{
	return (struct exchange *)((char *)request - offsetof(struct exchange, request));
}

static const char *header(const struct exchange *x, const char *name)
{
	return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

static void drop_body(struct exchange *x)
{
	x->server->buffered -= x->request.body.size;
	buf_deinit(&x->request.body);
}

static enum MHD_Result send_reply(struct exchange *x)
{
	struct server_reply *reply = &x->reply;
	struct MHD_Response *response = MHD_create_response_from_buffer(
		reply->body.size, reply->body.data, MHD_RESPMEM_PERSISTENT);
	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, "Content-Type",
				reply->content_type ? reply->content_type
						    : "text/plain; charset=utf-8");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Cache-Control", "no-store");
	vec_each(pair, &reply->headers)
		MHD_add_response_header(response, pair->name, pair->value);
	enum MHD_Result queued = MHD_queue_response(x->connection, reply->status, response);
	MHD_destroy_response(response);

	if (x->lane) {
		x->lane->unread += reply->body.size - x->unread;
		x->unread = reply->body.size;
	}
	x->server->replies[(size_t)reply->status % ARRAY_SIZE(x->server->replies)]++;
	x->socket->deadline = clock_monotonic() + x->server->config.timeout +
			      (int64_t)reply->body.size * TIME_PER_BYTE;
	return queued;
}

// Whether a body of `total` bytes, of which `more` are not yet held, is within the limits.
static bool body_fits(struct exchange *x, uint64_t total, uint64_t more)
{
	size_t limit = x->request.route->max_body;
	if (total > limit)
		server_reply_line(&x->reply, 413, "the body is larger than the limit of %s",
				  units_size((int64_t)limit).text);
	else if (x->server->buffered + more > x->server->config.max_buffered)
		server_reply_line(&x->reply, 429, "too many uploads are under way; try again");
	else
		return true;
	x->answered = true;
	return false;
}

static enum MHD_Result add_argument(void *context, enum MHD_ValueKind kind, const char *name,
				    size_t name_size, const char *value, size_t value_size)
{
	(void)kind;
	struct exchange *x = context;
	value = value ? value : "";
	if (strlen(name) != name_size || strlen(value) != value_size) {
		server_reply_line(&x->reply, 400, "the query string holds a NUL");
		x->answered = true;
	} else if (*name) {
		vec_push(&x->request.arguments, (struct server_pair){ name, value });
	}
	return MHD_YES;
}

static void read_head(struct exchange *x, const char *method, const char *path)
{
	char *password = NULL;
	MHD_free(MHD_basic_auth_get_username_password(x->connection, &password));
	x->request.head = (struct server_head){
		.method = method,
		.path = path,
		.host = header(x, "Host"),
		.origin = header(x, "Origin"),
		.authorization = header(x, "Authorization"),
		.password =
			password ? arena_copy(&x->reply.texts, password, strlen(password)) : NULL,
		.cookies = header(x, "Cookie"),
		.fetch_site = header(x, "Sec-Fetch-Site"),
		.content_type = header(x, "Content-Type"),
		.content_encoding = header(x, "Content-Encoding"),
		.accept_encoding = header(x, "Accept-Encoding"),
		.tls = x->server->tls,
	};
	MHD_free(password);
}

static enum MHD_Result begin(struct exchange *x, const char *method, const char *path)
{
	struct server *server = x->server;
	x->socket = MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			    ->socket_context;
	x->socket->deadline = clock_monotonic() + server->config.timeout;
	x->request.socket = x->socket->fd;
	x->reply.status = 200;

	read_head(x, method, path);
	const char *length_text = header(x, "Content-Length");
	uint64_t length = length_text ? strtoull(length_text, NULL, 10) : 0;
	x->request.route = server_guard(&server->config, server->tcp, &x->request.head, &x->reply);
	x->answered = !x->request.route;
	if (x->request.route && body_fits(x, length, length))
		MHD_get_connection_values_n(x->connection, MHD_GET_ARGUMENT_KIND, add_argument, x);

	// A reply at this point ends the connection, which is worth it only to be spared a body.
	x->socket->unread = x->answered && (length || header(x, "Transfer-Encoding"));
	return x->socket->unread ? send_reply(x) : MHD_YES;
}

static void take_body(struct exchange *x, const char *data, size_t size)
{
	if (x->answered || !body_fits(x, x->request.body.size + size, size)) {
		drop_body(x);
		return;
	}
	buf_append(&x->request.body, data, size);
	x->server->buffered += size;
	x->socket->deadline += (int64_t)size * TIME_PER_BYTE;
}

static void run_handler(void *context)
{
	struct exchange *x = context;
	x->request.route->handle(x->server->config.context, &x->request, &x->reply);
	if (x->lane && !x->deferred)
		server_compress(&x->reply, x->request.head.accept_encoding);
}

static void suspend(struct exchange *x)
{
	x->server->suspended++;
	x->socket->deadline = INT64_MAX;
	MHD_suspend_connection(x->connection);
}

static void resume(struct exchange *x)
{
	x->server->suspended--;
	x->server->replying++;
	x->replying = true;
	MHD_resume_connection(x->connection);
	loop_schedule(x->server->loop, &x->server->timer, 0);
}

static void stop_watching(struct exchange *x)
{
	if (!x->hangup.ready)
		return;
	loop_unwatch(x->server->loop, &x->hangup);
	map_remove(&x->server->watched, (uintptr_t)x);
	x->hangup.ready = NULL;
}

static void abandon(void *context, uint32_t events)
{
	(void)events;
	struct exchange *x = context;
	stop_watching(x);
	x->request.route->abandon(x->server->config.context, &x->request);
}

void server_abandon_deferred(struct server *server)
{
	VEC(struct exchange *) all = { 0 };
	map_each(slot, &server->watched)
		vec_push(&all, (struct exchange *)(uintptr_t)slot->value);
	vec_each(x, &all)
		abandon(*x, 0);
	vec_free(&all);
}

// The library does not look at a suspended connection, so it would not see the client leave.
static void after_handler(struct exchange *x)
{
	struct server *server = x->server;
	drop_body(x);
	if (!x->deferred || x->resumed) {
		resume(x);
	} else if (x->request.route->abandon) {
		x->hangup = (struct loop_watch){ x->socket->fd, abandon, x };
		map_put_pointer(&server->watched, (uintptr_t)x, x);
		if (server->stopping ||
		    !loop_watch(server->loop, &x->hangup, EPOLLRDHUP, &(struct error){ 0 }))
			abandon(x, 0);
	}
}

static void leave_lane(void *context)
{
	struct exchange *x = context;
	x->lane->load--;
	after_handler(x);
}

void server_defer(const struct server_request *request)
{
	exchange_of(request)->deferred = true;
}

static void finish_deferred(void *context)
{
	struct exchange *x = context;
	x->resumed = true;
	stop_watching(x);
	if (!x->job.busy)
		resume(x);
}

void server_resume(const struct server_request *request)
{
	struct exchange *x = exchange_of(request);
	loop_post(x->server->loop, finish_deferred, x);
}

// Returns whether the request is in a lane or deferred. If not, its reply is ready.
static bool dispatch(struct exchange *x)
{
	struct server *server = x->server;
	const struct server_lane *spec = x->request.route->lane;
	x->answered = true;
	if (server->stopping) {
		server_reply_line(&x->reply, 503, "the server is stopping");
		return false;
	}
	if (!spec) {
		run_handler(x);
		if (x->deferred) {
			suspend(x);
			after_handler(x);
		}
		return x->deferred;
	}
	for (x->lane = server->lanes; x->lane->spec != spec;)
		x->lane++;
	if (x->lane->load >= spec->threads + spec->queue) {
		server_reply_line(&x->reply, 429, "too many requests are waiting; try again");
		return false;
	}
	if (server->config.max_unread && x->lane->unread > server->config.max_unread) {
		server_reply_line(&x->reply, 429,
				  "too many replies are still being read; try again");
		return false;
	}
	x->lane->load++;
	x->job = (struct job){ .run = run_handler, .done = leave_lane, .context = x };
	suspend(x);
	return workers_submit(x->lane->workers, &x->job);
}

enum MHD_Result server_exchange_step(void *context, struct MHD_Connection *connection,
				     const char *path, const char *method, const char *version,
				     const char *data, size_t *size, void **state)
{
	(void)version;
	struct exchange *x = *state;
	if (!x) {
		*state = x = mem_zeroed(1, sizeof(*x));
		x->server = context;
		x->connection = connection;
		return begin(x, method, path);
	}
	if (*size) {
		take_body(x, data, *size);
		*size = 0;
		return MHD_YES;
	}
	return !x->answered && dispatch(x) ? MHD_YES : send_reply(x);
}

void server_exchange_end(void *context, struct MHD_Connection *connection, void **state,
			 enum MHD_RequestTerminationCode why)
{
	(void)connection;
	(void)why;
	struct server *server = context;
	struct exchange *x = *state;
	if (!x)
		return;
	x->socket->deadline = clock_monotonic() + server->config.timeout;
	drop_body(x);
	server->replying -= x->replying;
	if (x->lane)
		x->lane->unread -= x->unread;
	vec_free(&x->request.arguments);
	buf_deinit(&x->reply.body);
	vec_free(&x->reply.headers);
	arena_deinit(&x->reply.texts);
	free(x);
	*state = NULL;
}
