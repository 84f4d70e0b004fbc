#include "net/server_state.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "net/listen.h"
#include "net/server_tls.h"

#define LAST_REPLIES (5 * SECOND)
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

static void run_daemon(void *context)
{
	struct server *server = context;
	MHD_UNSIGNED_LONG_LONG wait_ms;
	unsigned connections = server->connections;
	MHD_run(server->daemon);
	// At its limit the daemon stops accepting, and starts again only in the run after a close.
	if (server->connections < connections)
		loop_schedule(server->loop, &server->timer, 0);
	else if (MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES)
		loop_schedule(server->loop, &server->timer,
			      clock_monotonic() + (int64_t)MIN(wait_ms, 60000) * MILLISECOND);
}

static void daemon_ready(void *context, uint32_t events)
{
	(void)events;
	run_daemon(context);
}

static void track_connection(void *context, struct MHD_Connection *connection, void **socket,
			     enum MHD_ConnectionNotificationCode what)
{
	struct server *server = context;
	if (what == MHD_CONNECTION_NOTIFY_STARTED) {
		int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
				 ->connect_fd;
		*socket = server_socket_open(&server->sockets, fd,
					     clock_monotonic() + server->config.timeout);
		server->connections++;
	} else if (*socket) {
		server_socket_close(*socket);
		server->connections--;
	}
}

PRINTF(2, 0) static void log_library(void *context, const char *fmt, va_list arguments)
{
	(void)context;
	char line[256];
	vsnprintf(line, sizeof(line), fmt, arguments);
	log_debug("http: %s", text_trim(line));
}

static void *serve(void *context)
{
	struct server *server = context;
	server_tls_use(server->tls);
	while (!server->stopping || server->suspended)
		loop_turn(server->loop);
	for (int64_t deadline = clock_monotonic() + LAST_REPLIES;
	     server->replying && clock_monotonic() < deadline;) {
		MHD_run(server->daemon);
		poll(&(struct pollfd){ server->watch.fd, POLLIN }, 1, 5);
	}
	return NULL;
}

static bool start_lanes(struct server *server, struct error *err)
{
	for (const struct server_route *route = server->config.routes; route->path; route++) {
		if (!route->lane)
			continue;
		struct lane *lane = server->lanes;
		while (lane->spec && lane->spec != route->lane)
			if (++lane == server->lanes + SERVER_MAX_LANES)
				return error_set(err, EINVAL, "the routes have too many lanes");
		lane->spec = route->lane;
		if (!lane->workers)
			lane->workers = workers_create(server->loop, lane->spec->threads, err);
		if (!lane->workers)
			return false;
	}
	return true;
}

static bool start_tls(struct server *server, struct error *err)
{
	const struct server_config *config = &server->config;
	return !config->tls_certificate_file ||
	       (server->tls =
			server_tls_create(config->tls_certificate_file, config->tls_key_file, err));
}

static bool start_daemon(struct server *server, int fd, struct error *err)
{
	const struct server_config *config = &server->config;
	bool tls = server->tls;
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_EXTERNAL_LOGGER, (intptr_t)log_library, NULL },
		{ MHD_OPTION_LISTEN_SOCKET, fd, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT, config->max_connections, NULL },
		{ MHD_OPTION_CONNECTION_TIMEOUT, config->timeout / SECOND + 1, NULL },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)track_connection, server },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)server_exchange_end, server },
		{ tls ? MHD_OPTION_HTTPS_CERT_CALLBACK2 : MHD_OPTION_END, 0, server_tls_retrieve },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END, 0, NULL },
	};
	unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG;
	server->daemon = MHD_start_daemon(flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL,
					  server_exchange_step, server, MHD_OPTION_ARRAY, options,
					  MHD_OPTION_END);
	if (!server->daemon)
		return error_set(err, EINVAL, "start the HTTP%s server", tls ? "S" : "");
	int epoll = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	server->watch = (struct loop_watch){ epoll, daemon_ready, server };
	server->timer = (struct loop_timer){ .fire = run_daemon, .context = server };
	loop_schedule(server->loop, &server->timer, 0);
	return loop_watch(server->loop, &server->watch, EPOLLIN, err);
}

struct server *server_create(int fd, const struct server_config *config, struct error *err)
{
	SCOPED(fd_release) int owned = fd;
	enum listen_reach reach = listen_reach(fd);
	if (reach == LISTEN_NETWORK && !config->accepts_token && !config->admits &&
	    !config->anonymous) {
		error_format(err, EACCES, "other machines can reach %s, and no token is set",
			     listen_address(fd).text);
		return NULL;
	}
	struct server *server = mem_zeroed(1, sizeof(*server));
	server->tcp = reach != LISTEN_UNIX;
	server->config = *config;
	server->config.max_connections = config->max_connections ? config->max_connections : 64;
	server->config.max_buffered = config->max_buffered ? config->max_buffered : MIB;
	server->config.timeout = config->timeout ? config->timeout : 30 * SECOND;
	server->sockets.loop = server->loop = loop_create(err);
	server->started = server->loop && start_tls(server, err) && start_lanes(server, err) &&
			  start_daemon(server, fd_take(&owned), err) &&
			  thread_start(&server->thread, "http", serve, server, err);
	if (server->started)
		return server;
	server_destroy(server);
	return NULL;
}

static void begin_stopping(void *context)
{
	struct server *server = context;
	server->stopping = true;
	server_abandon_deferred(server);
}

void server_destroy(struct server *server)
{
	if (!server)
		return;
	if (server->started) {
		loop_post(server->loop, begin_stopping, server);
		pthread_join(server->thread, NULL);
	}
	for (size_t i = 0; i < SERVER_MAX_LANES; i++)
		workers_destroy(server->lanes[i].workers);
	if (server->daemon) {
		MHD_stop_daemon(server->daemon);
		server_sockets_deinit(&server->sockets);
	}
	server_tls_destroy(server->tls);
	loop_destroy(server->loop);
	map_deinit(&server->watched);
	free(server);
}

void server_metrics(const struct server *server, const char *prefix, struct buf *out)
{
	SCOPED(mem_release) char *connections = mem_printf("%s_http_connections", prefix);
	SCOPED(mem_release) char *replies = mem_printf("%s_http_replies_total", prefix);
	metrics_gauge(out, connections, "Open connections.", server->connections);
	metrics_header(out, replies, "counter", "Replies, by status code.");
	for (size_t status = 0; status < ARRAY_SIZE(server->replies); status++) {
		uint64_t count = server->replies[status];
		char code[8];
		snprintf(code, sizeof(code), "%zu", status);
		if (count)
			metrics_value(out, replies, (const char *[]){ "code", code, NULL },
				      (double)count);
	}
}
