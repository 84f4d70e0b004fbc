#include "agent/labels/kubernetes.h"

#include <errno.h>
#include <stdatomic.h>

#include "agent/export/backoff.h"
#include "agent/labels/denials.h"
#include "agent/labels/pod_object.h"
#include "agent/labels/sieve.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/workers.h"
#include "net/client.h"

#define PAGE_SIZE "500"
#define MAX_PAGES 1000
#define PAGE_TIMEOUT MINUTE
#define LEAST_WATCH_SECONDS 300 // And at most twice that, so that a fleet's do not end together.
#define STEADY (30 * SECOND) // A watch that lasts this long makes up for earlier failures.
#define HTTP_GONE 410

struct kubernetes {
	const struct labels_config *config;
	struct catalog *catalog;
	pthread_t thread;
	_Atomic enum kubernetes_state state;
	_Atomic uint64_t lists, failures, oversized;

	pthread_mutex_t lock; // For the next three.
	pthread_cond_t stopped;
	bool stopping;
	struct client *client; // NULL until the credentials are there.

	// The thread's own.
	struct denials denials;
	char *selector, *version, *next_page;
	bool page_complete;
	unsigned setbacks; // In a row.
	int64_t retry_after;
	bool warned;
	_Atomic int64_t next_warning;
};

static void replace(char **text, const char *value)
{
	free(*text);
	*text = value ? mem_string(value) : NULL;
}

static bool connect_client(struct kubernetes *k, struct error *err)
{
	if (k->client)
		return true;
	SCOPED(mem_release) char *token = mem_printf("%s/token", k->config->credentials);
	SCOPED(mem_release) char *authority = mem_printf("%s/ca.crt", k->config->credentials);
	// Plain HTTP is for `kubectl proxy`, which needs no token, and none may go out so.
	bool plain = strncasecmp(k->config->url, "http://", strlen("http://")) == 0;
	const char *files[] = { token, authority };
	for (size_t i = 0; !plain && i < ARRAY_SIZE(files); i++)
		if (access(files[i], R_OK) < 0)
			return error_set(err, errno, "%s: %m", files[i]);
	struct client *client = client_create(
		k->config->url, plain ? NULL : &(struct client_config){ token, authority }, err);
	pthread_mutex_lock(&k->lock);
	k->client = client;
	if (client && k->stopping)
		client_cancel(client);
	pthread_mutex_unlock(&k->lock);
	return client;
}

static bool feed(void *sieve, const uint8_t *data, size_t size, struct error *err)
{
	return sieve_feed(sieve, data, size, err);
}

static bool explain_refusal(struct kubernetes *k, struct client_reply *reply, struct error *err)
{
	k->retry_after = reply->retry_after;
	json_t *status = json_loadb(buf_text(&reply->body), reply->body.size, 0, NULL);
	const char *message = sieve_string(status, "message");
	error_format(err, reply->status == HTTP_GONE ? ESTALE : EIO, "%s: status %d%s%.300s",
		     client_name(k->client), reply->status, message ? ": " : "",
		     message ? message : "");
	json_decref(status);
	return false;
}

// err->code is ESTALE if the server no longer has the history that was asked for.
static bool get_pods(struct kubernetes *k, const char *const *query, int64_t timeout,
		     struct sieve form, struct error *err)
{
	SCOPED(sieve_deinit) struct sieve sieve = form;
	sieve.keys = pod_object_keys;
	sieve.more_keys = k->config->chosen;
	sieve.context = k;
	struct client_request request = { "/api/v1/pods",
					  query,
					  (const char *[]){ "Accept: application/json", NULL },
					  .timeout = timeout,
					  .stall = timeout,
					  .on_piece = feed,
					  .context = &sieve };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	return client_send(k->client, &request, &reply, err) &&
	       (reply.status / 100 == 2 || explain_refusal(k, &reply, err));
}

static void pass_over(struct kubernetes *k)
{
	k->oversized++;
	log_every(HOUR, LOG_LEVEL_WARNING, "a pod has too many labels or containers to be read");
}

static bool take_listed(void *context, const json_t *value, bool whole, struct error *err)
{
	struct kubernetes *k = context;
	if (!whole && !value)
		pass_over(k);
	else if (!whole)
		pod_object_enter(value, false, k->config->chosen, k->catalog);
	if (!whole)
		return true;
	const json_t *metadata = json_object_get(value, "metadata");
	const char *kind = sieve_string(value, "kind");
	replace(&k->version, sieve_string(metadata, "resourceVersion"));
	replace(&k->next_page, sieve_string(metadata, "continue"));
	k->page_complete = kind && strcmp(kind, "PodList") == 0 && k->version;
	return k->page_complete || error_set(err, EBADMSG, "the answer is not a list of pods");
}

// Version 0 is served from the server's cache, which knows each node's pods. Any other list may
// have it read every pod of the cluster from etcd.
static bool list_pods(struct kubernetes *k, struct error *err)
{
	catalog_begin_list(k->catalog, SOURCE_API);
	replace(&k->next_page, NULL);
	for (unsigned pages = 0; !pages || k->next_page; pages++) {
		if (pages == MAX_PAGES)
			return error_set(err, E2BIG, "the list has more than %d pages", MAX_PAGES);
		SCOPED(mem_release) char *page = pages ? mem_string(k->next_page) : NULL;
		const char *query[] = { "fieldSelector",
					k->selector,
					"limit",
					PAGE_SIZE,
					page ? "continue" : "resourceVersion",
					page ? page : "0",
					NULL };
		k->page_complete = false;
		if (!get_pods(k, query, PAGE_TIMEOUT,
			      (struct sieve){ .item_depth = 2, .take = take_listed }, err))
			return false;
		if (!k->page_complete)
			return error_set(err, EBADMSG, "the list was cut short");
	}
	catalog_end_list(k->catalog, SOURCE_API);
	denials_save(&k->denials, k->catalog);
	if (k->warned || !k->lists)
		log_info("watching the pods of node %s at %s", k->config->node,
			 client_name(k->client));
	k->warned = false;
	k->state = KUBERNETES_CURRENT;
	k->lists++;
	return true;
}

static bool take_event(void *context, const json_t *event, __attribute__((unused)) bool whole,
		       struct error *err)
{
	struct kubernetes *k = context;
	if (!event) {
		pass_over(k);
		return true;
	}
	const json_t *object = json_object_get(event, "object");
	const char *type = sieve_string(event, "type"), *message = sieve_string(object, "message");
	if (!type)
		return error_set(err, EBADMSG, "the answer is not a stream of events");
	if (strcmp(type, "ERROR") == 0) {
		bool gone = json_integer_value(json_object_get(object, "code")) == HTTP_GONE;
		return error_set(err, gone ? ESTALE : EIO, "%.300s", message ? message : type);
	}
	if (strcmp(type, "BOOKMARK") != 0) {
		pod_object_enter(object, strcmp(type, "DELETED") == 0, k->config->chosen,
				 k->catalog);
		denials_save(&k->denials, k->catalog);
	}
	const char *version = sieve_string(json_object_get(object, "metadata"), "resourceVersion");
	if (version)
		replace(&k->version, version);
	return true;
}

static bool watch_pods(struct kubernetes *k, struct error *err)
{
	uint32_t chance;
	random_bytes(&chance, sizeof(chance));
	unsigned seconds = LEAST_WATCH_SECONDS + chance % LEAST_WATCH_SECONDS;
	SCOPED(mem_release) char *length = mem_printf("%u", seconds);
	SCOPED(mem_release) char *since = mem_string(k->version);
	const char *query[] = { "fieldSelector",
				k->selector,
				"watch",
				"1",
				"resourceVersion",
				since,
				"allowWatchBookmarks",
				"true",
				"timeoutSeconds",
				length,
				NULL };
	int64_t began = clock_monotonic();
	bool ok = get_pods(k, query, seconds * SECOND + STEADY,
			   (struct sieve){ .take = take_event }, err);
	if (clock_monotonic() - began >= STEADY)
		k->setbacks = 0;
	return ok;
}

static void note_failure(struct kubernetes *k, const struct error *err)
{
	replace(&k->version, NULL);
	if (err->code == ESTALE || err->code == ECANCELED)
		return;
	k->state = KUBERNETES_AWAY;
	k->failures++;
	if (!log_is_due(&k->next_warning, 10 * MINUTE))
		return;
	k->warned = true;
	log_warning("ask Kubernetes for this node's pods: %s; new pods have only the names under "
		    "/var/log meanwhile",
		    err->text);
}

// False once it is to stop.
static bool rest(struct kubernetes *k, int64_t length)
{
	struct timespec until = clock_to_timespec(clock_monotonic() + length);
	pthread_mutex_lock(&k->lock);
	while (!k->stopping &&
	       !pthread_cond_clockwait(&k->stopped, &k->lock, CLOCK_MONOTONIC, &until))
		continue;
	bool goes_on = !k->stopping;
	pthread_mutex_unlock(&k->lock);
	return goes_on;
}

// A watch that ends in good order is taken up where it was. Any failure is followed by a new list.
static void *follow(void *context)
{
	struct kubernetes *k = context;
	do {
		struct error err;
		k->retry_after = 0;
		if (!connect_client(k, &err) || (!k->version && !list_pods(k, &err)) ||
		    !watch_pods(k, &err))
			note_failure(k, &err);
	} while (rest(k, backoff_delay(++k->setbacks, MIN(k->retry_after, MINUTE))));
	return NULL;
}

static void dispose(struct kubernetes *k)
{
	client_destroy(k->client);
	denials_deinit(&k->denials);
	free(k->selector);
	free(k->version);
	free(k->next_page);
	free(k);
}

struct kubernetes *kubernetes_create(const struct labels_config *config, struct catalog *catalog,
				     int state_dir, struct error *err)
{
	struct kubernetes *k = mem_zeroed(1, sizeof(*k));
	*k = (struct kubernetes){ config,
				  catalog,
				  .lock = PTHREAD_MUTEX_INITIALIZER,
				  .stopped = PTHREAD_COND_INITIALIZER,
				  .denials = { state_dir },
				  .selector = mem_printf("spec.nodeName=%s", config->node) };
	denials_load(&k->denials, catalog);
	if (thread_start(&k->thread, "kubernetes", follow, k, err))
		return k;
	dispose(k);
	return NULL;
}

void kubernetes_destroy(struct kubernetes *k)
{
	if (!k)
		return;
	pthread_mutex_lock(&k->lock);
	k->stopping = true;
	if (k->client)
		client_cancel(k->client);
	pthread_cond_signal(&k->stopped);
	pthread_mutex_unlock(&k->lock);
	pthread_join(k->thread, NULL);
	dispose(k);
}

struct kubernetes_stats kubernetes_stats(struct kubernetes *k)
{
	return (struct kubernetes_stats){ k->state, k->lists, k->failures, k->oversized };
}
