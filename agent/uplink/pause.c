#include "agent/uplink/pause.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "agent/export/config.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/metrics.h"
#include "base/text.h"
#include "base/units.h"

#define FILE_NAME "pause.json"
#define FILE_VERSION 1
#define MAX_FILE_BYTES (16 * KIB)
#define LONGEST (3650 * DAY)
#define FOR_EVER INT64_MAX
#define BETWEEN_LOOKS (20 * MILLISECOND) // While perf is ending.

// All zeros is none.
struct order {
	char stamp[PAUSE_STAMP_BYTES], reason[400];
	int64_t until; // Monotonic.
};

struct pause {
	int state_dir;
	struct loop *loop;
	struct pause_hooks hooks;
	struct loop_watch news; // An eventfd.
	struct loop_timer timer;
	bool on;
	char logged[PAUSE_STAMP_BYTES];

	pthread_mutex_t lock; // Guards the rest.
	struct order order;
	bool stopped;
};

static struct order make_order(const char *stamp, const char *reason, int64_t left)
{
	struct order order = { .until = left == FOR_EVER ? FOR_EVER
							 : clock_monotonic() + MIN(left, LONGEST) };
	text_copy(order.stamp, sizeof(order.stamp), stamp);
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, reason, strnlen(reason, sizeof(order.reason) - 1));
	text_copy(order.reason, sizeof(order.reason), buf_text(&clean));
	return order;
}

static bool is_in_force(const struct order *order)
{
	return *order->stamp && clock_monotonic() < order->until;
}

static void log_order(struct pause *pause, const struct order *order)
{
	if (strcmp(pause->logged, order->stamp) == 0)
		return;
	text_copy(pause->logged, sizeof(pause->logged), order->stamp);
	int64_t end =
		order->until == FOR_EVER ? 0 : order->until - clock_monotonic() + clock_wall();
	log_warning("the collector has paused sampling until %s: %s",
		    end ? units_time(end).text : "it is resumed", order->reason);
}

static void look(void *context)
{
	struct pause *pause = context;
	pthread_mutex_lock(&pause->lock);
	struct order order = pause->order;
	pthread_mutex_unlock(&pause->lock);

	bool on = is_in_force(&order);
	if (on)
		log_order(pause, &order);
	else if (pause->on)
		log_info("the pause is over, so sampling goes on");
	if (on != pause->on) {
		pause->on = on;
		pause->hooks.changed(pause->hooks.context);
	}
	bool stopped = on && pause->hooks.has_stopped(pause->hooks.context);
	if (on && !stopped)
		loop_schedule(pause->loop, &pause->timer, clock_monotonic() + BETWEEN_LOOKS);
	else if (on && order.until != FOR_EVER)
		loop_schedule(pause->loop, &pause->timer, order.until);

	pthread_mutex_lock(&pause->lock);
	pause->stopped = stopped;
	pthread_mutex_unlock(&pause->lock);
}

static void on_news(void *context, uint32_t events)
{
	(void)events;
	struct pause *pause = context;
	eventfd_read(pause->news.fd, &(eventfd_t){ 0 });
	look(pause);
}

static bool forget(const struct pause *pause, struct error *err)
{
	return unlinkat(pause->state_dir, FILE_NAME, 0) == 0 || errno == ENOENT ||
	       error_set(err, errno, "remove " FILE_NAME ": %m");
}

static bool keep(const struct pause *pause, const struct order *order, struct error *err)
{
	json_int_t end =
		order->until == FOR_EVER ? 0 : order->until - clock_monotonic() + clock_wall();
	json_auto_t *root = json_pack("{s:i, s:s, s:s, s:I}", "version", FILE_VERSION, "stamp",
				      order->stamp, "reason", order->reason, "until", end);
	SCOPED(mem_release) char *text = json_dumps(root, JSON_COMPACT);
	if (!text)
		return error_set(err, EINVAL, "it is not text");
	return file_publish(pause->state_dir, FILE_NAME, text, strlen(text), 0600, true, err);
}

static bool recall(struct pause *pause, struct error *err)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read(pause->state_dir, FILE_NAME, MAX_FILE_BYTES, &text, err))
		return err->code == ENOENT;
	json_auto_t *root = json_loads(buf_text(&text), 0, NULL);
	int version;
	const char *stamp, *reason;
	json_int_t end;
	if (json_unpack(root, "{s:i, s:s, s:s, s:I}", "version", &version, "stamp", &stamp,
			"reason", &reason, "until", &end) < 0 ||
	    version != FILE_VERSION || end < 0)
		return error_set(err, EBADMSG, FILE_NAME " is damaged, or of another version");
	if (!end || end > clock_wall())
		pause->order = make_order(stamp, reason, end ? end - clock_wall() : FOR_EVER);
	return true;
}

struct pause *pause_create(const struct config *config, int state_dir, struct loop *loop,
			   struct pause_hooks hooks, struct error *err)
{
	struct pause *pause = mem_zeroed(1, sizeof(*pause));
	*pause = (struct pause){ state_dir,
				 loop,
				 hooks,
				 .news = { eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_news, pause },
				 .timer = { look, pause },
				 .lock = PTHREAD_MUTEX_INITIALIZER };
	if ((pause->news.fd < 0 && !error_set(err, errno, "eventfd: %m")) ||
	    !loop_watch(loop, &pause->news, EPOLLIN, err)) {
		fd_release(&pause->news.fd);
		free(pause);
		return NULL;
	}
	struct error own;
	bool linked = config->export->collector && !config->no_uplink;
	if (!(linked ? recall(pause, &own) : forget(pause, &own)))
		log_warning("a pause that was kept is ignored: %s", own.text);
	pause->on = is_in_force(&pause->order);
	if (pause->on)
		loop_schedule(loop, &pause->timer, clock_monotonic());
	return pause;
}

void pause_destroy(struct pause *pause)
{
	if (!pause)
		return;
	loop_cancel(pause->loop, &pause->timer);
	loop_unwatch(pause->loop, &pause->news);
	close(pause->news.fd);
	free(pause);
}

bool pause_is_on(const struct pause *pause)
{
	return pause->on;
}

void pause_write_metrics(const struct pause *pause, struct buf *out)
{
	metrics_gauge(out, "perfsnap_agent_paused", "1 while the collector has paused sampling.",
		      pause->on);
}

bool pause_obey(struct pause *pause, json_t *json, struct error *err)
{
	const char *stamp = "", *reason = "";
	json_int_t left = FOR_EVER;
	if (!json_is_null(json) && (json_unpack(json, "{s:s, s:s, s?I}", "stamp", &stamp, "reason",
						&reason, "left", &left) < 0 ||
				    strlen(stamp) >= PAUSE_STAMP_BYTES || left < 0))
		return error_set(err, EPROTO, "the collector's pause cannot be understood");
	struct order order = make_order(stamp, reason, left);
	pthread_mutex_lock(&pause->lock);
	pause->order = order;
	pthread_mutex_unlock(&pause->lock);
	eventfd_write(pause->news.fd, 1);

	struct error own;
	if (!(*stamp ? keep(pause, &order, &own) : forget(pause, &own)))
		log_warning(
			"after a restart, the agent must be told again whether it is paused: %s",
			own.text);
	return true;
}

struct pause_report pause_report(struct pause *pause)
{
	pthread_mutex_lock(&pause->lock);
	struct pause_report report = { .stopped = pause->stopped,
				       .settled = pause->stopped == is_in_force(&pause->order) };
	text_copy(report.stamp, sizeof(report.stamp), pause->order.stamp);
	pthread_mutex_unlock(&pause->lock);
	return report;
}
