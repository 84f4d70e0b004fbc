#include "agent/control/control.h"

#include <errno.h>
#include <libgen.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "net/listen.h"
#include "net/server.h"
#include "net/token.h"

#define LOOP_PATIENCE (5 * SECOND)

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
	struct loop_watch asked;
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

static const struct server_lane status_lane = { .threads = 1, .queue = 64 };

static const struct server_route routes[] = {
	{ "GET", "/healthz", serve_health, &status_lane, .open = true },
	{ "GET", "/readyz", serve_readiness, &status_lane, .open = true },
	{ "GET", "/metrics", serve_metrics, &status_lane },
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
	if (listen_reach(fd) == LISTEN_NETWORK && !control->token && !config->anonymous) {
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
					config->hosts.count };
	control->remote = server_create(fd, &server, err);
	if (control->remote)
		log_info("listening on http://%s", address.text);
	return control->remote != NULL;
}

bool control_open_socket(struct control *control, struct error *err)
{
	const char *path = control->config->socket;
	SCOPED(mem_release) char *copy = mem_string(path);
	int fd = file_make_dirs(dirname(copy), 0755, err) ? listen_unix(path, 0600, err) : -1;
	if (fd < 0)
		return error_wrap(err, "--socket");
	control->local = server_create(fd, &(struct server_config){ routes, control }, err);
	if (!control->local)
		unlink(path);
	return control->local != NULL;
}

struct control *control_create(const struct config *config, struct loop *loop,
			       struct control_hooks hooks, struct error *err)
{
	struct control *control = mem_zeroed(1, sizeof(*control));
	*control = (struct control){ config, hooks, loop,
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
