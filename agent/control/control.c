#include "agent/control/control.h"

#include <errno.h>
#include <libgen.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "agent/control/callers.h"
#include "agent/control/demand.h"
#include "base/clock.h"
#include "base/file.h"
#include "net/listen.h"
#include "net/server.h"
#include "net/token.h"

#define LOOP_PATIENCE (5 * SECOND)
#define MAX_BODIES (4 * MIB)
#define MAX_CONNECTIONS 512 // More than the requests that may wait, so that probes find room.

// A request that a server's thread has put to the loop.
struct question {
	bool (*hook)(void *context, struct buf *out);
	struct server_reply *reply;
	bool answered;
};

struct control {
	const struct config *config;
	struct control_hooks hooks;
	struct loop *loop;
	struct trigger *trigger;
	struct loop_watch asked;
	bool beyond_loopback;
	struct token *token;
	struct server *local, *remote;

	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t changed;
	VEC(struct question *) questions; // At most one for each thread of a lane.
	bool closing;
};

static void answer_questions(void *context, uint32_t events)
{
	(void)events;
	struct control *control = context;
	eventfd_read(control->asked.fd, &(eventfd_t){ 0 });
	pthread_mutex_lock(&control->lock);
	vec_each(item, &control->questions) {
		struct question *question = *item;
		if (!question->answered &&
		    !question->hook(control->hooks.context, &question->reply->body))
			question->reply->status = 503;
		question->answered = true;
	}
	pthread_cond_broadcast(&control->changed);
	pthread_mutex_unlock(&control->lock);
}

static void ask_loop(struct control *control, struct question question)
{
	struct timespec deadline = clock_to_timespec(clock_monotonic() + LOOP_PATIENCE);
	pthread_mutex_lock(&control->lock);
	vec_push(&control->questions, &question);
	eventfd_write(control->asked.fd, 1);
	for (int late = 0; !question.answered && !control->closing && !late;)
		late = pthread_cond_timedwait(&control->changed, &control->lock, &deadline);
	for (size_t i = 0; i < control->questions.count; i++)
		if (control->questions.items[i] == &question)
			vec_remove(&control->questions, i, 1);
	if (!question.answered)
		server_reply_line(question.reply, 503, "the agent is %s",
				  control->closing ? "ending" : "not responding");
	pthread_mutex_unlock(&control->lock);
}

static void serve_health(void *context, const struct server_request *request,
			 struct server_reply *reply)
{
	(void)request;
	struct control *control = context;
	ask_loop(control, (struct question){ control->hooks.health, reply });
}

static void serve_readiness(void *context, const struct server_request *request,
			    struct server_reply *reply)
{
	(void)request;
	struct control *control = context;
	ask_loop(control, (struct question){ control->hooks.readiness, reply });
}

static void serve_metrics(void *context, const struct server_request *request,
			  struct server_reply *reply)
{
	(void)request;
	struct control *control = context;
	reply->content_type = "text/plain; version=0.0.4; charset=utf-8";
	ask_loop(control, (struct question){ control->hooks.metrics, reply });
}

// The server has checked the token, if there is one.
static bool may_trigger(const struct control *control, int socket, struct error *err)
{
	if (listen_reach(socket) == LISTEN_UNIX)
		return caller_may_use_socket(socket, control->config->socket_gid, err);
	if (control->token)
		return true;
	if (control->beyond_loopback)
		return error_set(err, EACCES,
				 "beyond loopback, snapshots need a token even with "
				 "--allow-anonymous; give the agent --listen-token-file");
	return caller_may_use_loopback(socket, err);
}

static void serve_demand(struct control *control, demand_handler *handler,
			 const struct server_request *request, struct server_reply *reply)
{
	struct error err;
	if (may_trigger(control, request->socket, &err)) {
		handler(control->trigger, request, reply);
		return;
	}
	log_every(MINUTE, LOG_LEVEL_WARNING, "a request was refused: %s", err.text);
	server_reply_line(reply, 403, "%s", err.text);
	server_reply_header(reply, "X-Go-Pprof", "1");
}

static void serve_snapshot(void *context, const struct server_request *request,
			   struct server_reply *reply)
{
	serve_demand(context, demand_snapshot, request, reply);
}

static void serve_pprof(void *context, const struct server_request *request,
			struct server_reply *reply)
{
	serve_demand(context, demand_pprof, request, reply);
}

static void serve_start_span(void *context, const struct server_request *request,
			     struct server_reply *reply)
{
	serve_demand(context, demand_start_span, request, reply);
}

static void serve_stop_span(void *context, const struct server_request *request,
			    struct server_reply *reply)
{
	serve_demand(context, demand_stop_span, request, reply);
}

// `go tool pprof` asks here about frames that have no name, and gives up if it gets an error.
static void serve_symbols(void *context, const struct server_request *request,
			  struct server_reply *reply)
{
	(void)context;
	(void)request;
	server_reply_line(reply, 200, "num_symbols: 0");
}

static const struct server_lane status_lane = { .threads = 1, .queue = 64 };

static const struct server_route routes[] = {
	{ "GET", "/healthz", serve_health, &status_lane, .open = true },
	{ "GET", "/readyz", serve_readiness, &status_lane, .open = true },
	{ "GET", "/metrics", serve_metrics, &status_lane },
	{ "POST", "/api/v1/snapshot", serve_snapshot },
	{ "POST", "/api/v1/spans/start", serve_start_span },
	{ "POST", "/api/v1/spans/stop", serve_stop_span },
	{ "GET", "/debug/pprof/profile", serve_pprof, .basic = true },
	{ "POST", "/debug/pprof/symbol", serve_symbols, .max_body = MAX_BODIES, .basic = true },
	{ NULL },
};

static bool accepts_token(void *context, const struct server_route *route, const char *offered)
{
	(void)route;
	const struct control *control = context;
	return token_equals(control->token, offered);
}

static bool serve_tcp(struct control *control, struct error *err)
{
	const struct config *config = control->config;
	if (config->token_file && !(control->token = token_create(config->token_file, err)))
		return error_wrap(err, "--listen-token-file");
	int fd = listen_tcp(config->listen, err);
	if (fd < 0)
		return error_wrap(err, "--listen");
	control->beyond_loopback = listen_reach(fd) == LISTEN_NETWORK;
	if (control->beyond_loopback && !control->token && !config->anonymous) {
		close(fd);
		return error_set(
			err, EINVAL,
			"--listen %s is beyond loopback, so it needs --listen-token-file or "
			"--allow-anonymous",
			config->listen);
	}
	struct listen_address address = listen_address(fd);
	struct server_config server = { routes,
					control,
					control->token ? accepts_token : NULL,
					config->anonymous,
					config->hosts.items,
					config->hosts.count,
					.max_connections = MAX_CONNECTIONS,
					.max_buffered = MAX_BODIES };
	control->remote = server_create(fd, &server, err);
	if (control->remote)
		log_info("listening on http://%s", address.text);
	return control->remote != NULL;
}

static void warn_if_out_of_reach(const struct config *config)
{
	SCOPED(mem_release) char *copy = mem_string(config->socket);
	const char *folder = dirname(copy);
	struct stat status;
	if (config->socket_gid != NO_GROUP && stat(folder, &status) == 0 &&
	    !(status.st_mode & (status.st_gid == config->socket_gid ? S_IXGRP : S_IXOTH)))
		log_warning("the group %s may not enter %s, so it cannot reach the socket. Choose "
			    "another place with --socket",
			    config->socket_group, folder);
}

bool control_open_socket(struct control *control, struct error *err)
{
	const char *path = control->config->socket;
	SCOPED(mem_release) char *copy = mem_string(path);
	int fd = file_make_dirs(dirname(copy), 0755, err)
			 ? listen_unix(path, control->config->socket_gid, err)
			 : -1;
	if (fd < 0)
		return error_wrap(err, "--socket");
	struct server_config server = { routes, control, .max_connections = MAX_CONNECTIONS,
					.max_buffered = MAX_BODIES };
	warn_if_out_of_reach(control->config);
	control->local = server_create(fd, &server, err);
	if (!control->local)
		unlink(path);
	return control->local != NULL;
}

struct control *control_create(const struct config *config, struct loop *loop,
			       struct trigger *trigger, struct control_hooks hooks,
			       struct error *err)
{
	struct control *control = mem_zeroed(1, sizeof(*control));
	*control = (struct control){ config, hooks, loop, trigger,
				     .asked = { eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
						answer_questions, control } };
	pthread_condattr_t monotonic;
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&control->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	pthread_mutex_init(&control->lock, NULL);
	if (loop_watch(loop, &control->asked, EPOLLIN, err) &&
	    (!config->listen || serve_tcp(control, err)))
		return control;
	control_destroy(control);
	return NULL;
}

void control_destroy(struct control *control)
{
	if (!control)
		return;
	pthread_mutex_lock(&control->lock);
	control->closing = true;
	pthread_cond_broadcast(&control->changed);
	pthread_mutex_unlock(&control->lock);
	if (control->local)
		unlink(control->config->socket);
	server_destroy(control->local);
	server_destroy(control->remote);
	token_destroy(control->token);
	loop_unwatch(control->loop, &control->asked);
	fd_release(&control->asked.fd);
	vec_free(&control->questions);
	pthread_cond_destroy(&control->changed);
	pthread_mutex_destroy(&control->lock);
	free(control);
}
