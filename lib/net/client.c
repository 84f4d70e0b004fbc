#include "net/client.h"

#include <curl/curl.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/text.h"
#include "base/units.h"
#include "net/token.h"
#include "net/url.h"

struct client {
	struct url url;
	char *socket_path, *user, *flag_prefix;
	struct token *token;
	CURL *easy;
	CURLM *multi; // Holds the connections, and can be woken from another thread.
	pthread_mutex_t lock; // Held to wake `multi`, and to replace it.
	atomic_bool cancelled;
	bool timed_out; // On a connection of `multi`.
};

struct transfer {
	CURL *easy;
	const struct client_request *request;
	struct client_reply *reply;
	struct error *err;
	size_t max_reply;
	bool too_large, stopped; // By max_reply, and by on_piece.
	bool done;
	CURLcode result; // Once it is done.
	char detail[CURL_ERROR_SIZE];
	curl_off_t moved; // Bytes of body, both ways.
	int64_t moved_at;
};

static void start_curl(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

static int status_of(CURL *easy)
{
	long status = 0;
	curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
	return (int)status;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;
	const struct client_request *request = transfer->request;
	size *= count;
	if (size && request->on_piece && status_of(transfer->easy) / 100 == 2) {
		transfer->stopped =
			!request->on_piece(request->context, (uint8_t *)data, size, transfer->err);
		transfer->moved_at = clock_monotonic(); // Its own time is not the server's silence.
		return transfer->stopped ? 0 : size;
	}
	transfer->too_large = size > transfer->max_reply - transfer->reply->body.size;
	if (transfer->too_large)
		return 0;
	buf_append(&transfer->reply->body, data, size);
	return size;
}

static int on_progress(void *context, __attribute__((unused)) curl_off_t down_total,
		       curl_off_t down, __attribute__((unused)) curl_off_t up_total, curl_off_t up)
{
	struct transfer *transfer = context;
	if (down + up != transfer->moved) {
		transfer->moved = down + up;
		transfer->moved_at = clock_monotonic();
	}
	return 0;
}

// Closes every connection. False, with nothing changed, if libcurl is out of memory.
static bool renew_multi(struct client *client)
{
	CURLM *old = client->multi, *multi = curl_multi_init();
	if (!multi)
		return false;
	curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)CLIENT_MAX_CALLS);
	pthread_mutex_lock(&client->lock);
	client->multi = multi;
	pthread_mutex_unlock(&client->lock);
	curl_multi_cleanup(old);
	return true;
}

static bool open_handles(struct client *client, struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_curl);
	CURL *easy = client->easy = curl_easy_init();
	if (!easy || !renew_multi(client))
		return error_set(err, ENOMEM, "libcurl did not start");
	curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(easy, CURLOPT_USERAGENT, "perfsnap/" PERFSNAP_VERSION);
	curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
			 (long)(CLIENT_CONNECT_TIMEOUT / MILLISECOND));
	// Otherwise giving up waits for a name lookup that hangs.
	curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
	return true;
}

static void configure_tls(CURL *easy, const struct client_config *config)
{
	if (config->ca_file) {
		curl_easy_setopt(easy, CURLOPT_CAINFO, config->ca_file);
		curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
		curl_easy_setopt(easy, CURLOPT_CA_CACHE_TIMEOUT, 0L);
	}
	if (config->cert_file) {
		curl_easy_setopt(easy, CURLOPT_SSLCERT, config->cert_file);
		curl_easy_setopt(easy, CURLOPT_SSLKEY, config->key_file);
		// Fail on an encrypted key, rather than ask at the terminal.
		curl_easy_setopt(easy, CURLOPT_KEYPASSWD, "");
		// A resumed session would go on under a certificate that has been replaced.
		curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
	}
}

// libcurl reads the other proxy variables itself. It ignores HTTP_PROXY for the sake of CGI.
static void configure_proxy(CURL *easy, const struct url *url)
{
	if (url->loopback && !getenv("no_proxy") && !getenv("NO_PROXY"))
		curl_easy_setopt(easy, CURLOPT_PROXY, "");
	else if (!url->secure && !getenv("http_proxy") && getenv("HTTP_PROXY"))
		curl_easy_setopt(easy, CURLOPT_PROXY, getenv("HTTP_PROXY"));
}

static bool configure(struct client *client, const struct client_config *config, struct error *err)
{
	if (!client_config_check(config, err))
		return false;
	client->flag_prefix = mem_string(config->flag_prefix ? config->flag_prefix : "");
	client->user = config->user ? mem_string(config->user) : NULL;
	if (config->token_file && client->url.has_credentials)
		return error_set(err, EINVAL, "give --%stoken-file or a user in the URL, not both",
				 client->flag_prefix);
	if (config->token_file && !(client->token = token_create(config->token_file, err)))
		return error_wrap(err, "--%stoken-file", client->flag_prefix);
	configure_tls(client->easy, config);
	configure_proxy(client->easy, &client->url);
	return true;
}

struct client *client_create(const char *url, const struct client_config *config, struct error *err)
{
	struct client *client = mem_zeroed(1, sizeof(*client));
	pthread_mutex_init(&client->lock, NULL);
	if (open_handles(client, err) && url_init(&client->url, url, err) &&
	    configure(client, config ? config : &(struct client_config){ 0 }, err))
		return client;
	client_destroy(client);
	return NULL;
}

struct client *client_create_unix(const char *socket_path, struct error *err)
{
	struct client *client = client_create("http://localhost", NULL, err);
	if (!client)
		return NULL;
	client->socket_path = mem_string(socket_path);
	curl_easy_setopt(client->easy, CURLOPT_UNIX_SOCKET_PATH, socket_path);
	curl_easy_setopt(client->easy, CURLOPT_PROXY, "");
	return client;
}

void client_destroy(struct client *client)
{
	if (!client)
		return;
	curl_easy_cleanup(client->easy);
	curl_multi_cleanup(client->multi);
	pthread_mutex_destroy(&client->lock);
	token_destroy(client->token);
	url_deinit(&client->url);
	free(client->socket_path);
	free(client->user);
	free(client->flag_prefix);
	free(client);
}

const char *client_name(const struct client *client)
{
	return client->socket_path ? client->socket_path : client->url.name;
}

void client_cancel(struct client *client)
{
	client->cancelled = true;
	pthread_mutex_lock(&client->lock);
	curl_multi_wakeup(client->multi);
	pthread_mutex_unlock(&client->lock);
}

static void headers_release(struct curl_slist **headers)
{
	curl_slist_free_all(*headers);
}

static bool add_header(struct curl_slist **headers, const char *start, const char *rest,
		       struct error *err)
{
	SCOPED(mem_release) char *line = mem_printf("%s%s", start, rest);
	if (!text_is_clean(line, strlen(line)))
		return error_set(err, EINVAL, "a header has a control character or is not UTF-8");
	struct curl_slist *longer = curl_slist_append(*headers, line);
	if (!longer)
		return error_set(err, ENOMEM, "out of memory");
	*headers = longer;
	return true;
}

static bool list_headers(struct client *client, const struct client_request *request,
			 struct curl_slist **headers, struct error *err)
{
	for (const char *const *line = request->headers; line && *line; line++)
		if (!add_header(headers, *line, "", err))
			return false;
	if (request->content_type &&
	    !add_header(headers, "Content-Type: ", request->content_type, err))
		return false;
	SCOPED(mem_release) char *token = client->token ? token_copy(client->token) : NULL;
	if (!client->user)
		return !token || add_header(headers, "Authorization: Bearer ", token, err);
	curl_easy_setopt(client->easy, CURLOPT_USERNAME, client->user);
	curl_easy_setopt(client->easy, CURLOPT_PASSWORD, token);
	return true;
}

// A server tells of a refused client certificate only by a TLS alert, which has no code of its own.
static const char *flag_to_blame(CURLcode code, const char *detail)
{
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		return "ca-file";
	const char *alert = strstr(detail, " alert ");
	bool about_ours = alert && (strstr(alert, "certificate") || strstr(alert, "unknown ca"));
	return about_ours || code == CURLE_SSL_CERTPROBLEM ? "cert-file" : NULL;
}

static bool explain(const struct client *client, const struct transfer *transfer)
{
	CURLcode code = transfer->result;
	struct error *err = transfer->err;
	long system_error = 0, sent = 0;
	curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &system_error);
	curl_easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &sent);
	if (code == CURLE_COULDNT_CONNECT && client->socket_path && system_error) {
		errno = (int)system_error;
		return error_set(err, ECONNREFUSED, "connect: %m");
	}
	// The detail of this one quotes the variable, with any password in it.
	if (code == CURLE_COULDNT_RESOLVE_PROXY)
		return error_set(err, ECONNREFUSED, "the proxy's address is invalid or unknown");
	int kind = code == CURLE_OPERATION_TIMEDOUT ? ETIMEDOUT : sent ? EIO : ECONNREFUSED;
	bool quotes_url = strstr(transfer->detail, "://") != NULL;
	const char *why =
		*transfer->detail && !quotes_url ? transfer->detail : curl_easy_strerror(code);
	const char *flag = flag_to_blame(code, transfer->detail);
	return flag ? error_set(err, kind, "%s (see --%s%s)", why, client->flag_prefix, flag)
		    : error_set(err, kind, "%s", why);
}

// Runs them to their ends. If it gives up, *err says why, and some are not done.
static void drive(struct client *client, struct transfer *transfers, size_t count,
		  struct error *err)
{
	int64_t stall =
		transfers->request->stall ? transfers->request->stall : CLIENT_DEFAULT_STALL;
	while (!client->cancelled) {
		int running = 0, queued;
		CURLMcode code = curl_multi_perform(client->multi, &running);
		for (const CURLMsg *end; (end = curl_multi_info_read(client->multi, &queued));) {
			for (size_t i = 0; i < count; i++) {
				if (transfers[i].easy != end->easy_handle)
					continue;
				transfers[i].done = true;
				transfers[i].result = end->data.result;
			}
		}
		if (code != CURLM_OK || !running) {
			error_format(err, EIO, "%s",
				     code ? curl_multi_strerror(code) : "the transfer vanished");
			return;
		}
		int64_t left = 0, now = clock_monotonic();
		for (size_t i = 0; i < count; i++)
			left = MAX(left, stall - (now - transfers[i].moved_at));
		if (!left) {
			error_format(err, ETIMEDOUT, "no answer for %s",
				     units_duration(stall).text);
			return;
		}
		curl_multi_poll(client->multi, NULL, 0, (int)(MIN(left, MINUTE) / MILLISECOND) + 1,
				NULL);
	}
	error_format(err, ECANCELED, "cancelled");
}

static const char *find_header(CURL *easy, const char *name)
{
	struct curl_header *header;
	CURLHcode code = curl_easy_header(easy, name, 0, CURLH_HEADER | CURLH_TRAILER, -1, &header);
	return code == CURLHE_OK ? header->value : "";
}

const char *client_header(const struct client *client, const char *name)
{
	return find_header(client->easy, name);
}

static void read_head(CURL *easy, struct client_reply *reply)
{
	reply->status = status_of(easy);
	text_copy(reply->content_type, sizeof(reply->content_type),
		  find_header(easy, "Content-Type"));
	// A date is by the server's clock, which may not agree with ours.
	time_t date = curl_getdate(find_header(easy, "Date"), NULL);
	int64_t now = date > 0 && date < INT64_MAX / SECOND ? date * SECOND : clock_wall();
	reply->retry_after = client_parse_retry_after(find_header(easy, "Retry-After"), now);
}

// Sets on the client's own handle all of a request but its body.
static bool prepare(struct client *client, const struct client_request *request,
		    struct curl_slist **headers, struct error *err)
{
	// A timeout ends only the stream of an HTTP/2 connection, whose server may have vanished.
	if (client->timed_out && renew_multi(client))
		client->timed_out = false;
	if (!list_headers(client, request, headers, err))
		return false;
	SCOPED(buf_deinit) struct buf address = { 0 };
	url_append(&client->url, request->path ? request->path : "", request->query, &address);
	CURL *easy = client->easy;
	if (curl_easy_setopt(easy, CURLOPT_URL, buf_text(&address)) != CURLE_OK)
		return error_set(err, EINVAL, "the request's URL is too long");
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, *headers);
	curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
			 request->timeout ? (long)MAX(request->timeout / MILLISECOND, 1) : 0L);
	curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
	return true;
}

static void begin(struct client *client, struct transfer *transfer, const void *body, size_t size)
{
	const struct client_request *request = transfer->request;
	CURL *easy = transfer->easy;
	transfer->max_reply = request->max_reply ? request->max_reply : CLIENT_DEFAULT_MAX_REPLY;
	transfer->moved_at = clock_monotonic();
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfer);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
	if (request->content_type) {
		curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
		curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body ? body : "");
	} else {
		curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
	}
	curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
	curl_multi_add_handle(client->multi, easy);
}

// `given_up` is from drive().
static bool conclude(struct client *client, struct transfer *transfer, const struct error *given_up)
{
	bool ok = transfer->done && transfer->result == CURLE_OK;
	if (transfer->too_large)
		error_format(transfer->err, EFBIG, "the reply is larger than %s",
			     units_size((int64_t)transfer->max_reply).text);
	else if (!transfer->done)
		*transfer->err = *given_up;
	else if (!ok && !transfer->stopped)
		explain(client, transfer);
	if (ok || transfer->too_large || transfer->stopped)
		read_head(transfer->easy, transfer->reply);
	client->timed_out |= !ok && transfer->err->code == ETIMEDOUT;
	curl_multi_remove_handle(client->multi, transfer->easy);
	// Closing a connection later may report progress or an error, and the transfer is gone by
	// then.
	curl_easy_setopt(transfer->easy, CURLOPT_NOPROGRESS, 1L);
	curl_easy_setopt(transfer->easy, CURLOPT_ERRORBUFFER, NULL);
	return ok || error_wrap(transfer->err, "%s", client_name(client));
}

bool client_send(struct client *client, const struct client_request *request,
		 struct client_reply *reply, struct error *err)
{
	client_reply_deinit(reply);
	SCOPED(headers_release) struct curl_slist *headers = NULL;
	if (!prepare(client, request, &headers, err))
		return false;
	struct transfer transfer = { client->easy, request, reply, err };
	struct error given_up;
	begin(client, &transfer, request->body, request->body_size);
	drive(client, &transfer, 1, &given_up);
	return conclude(client, &transfer, &given_up);
}

void client_send_calls(struct client *client, const struct client_request *request,
		       struct client_call *calls, size_t count)
{
	SCOPED(headers_release) struct curl_slist *headers = NULL;
	struct error why;
	if (!count || !prepare(client, request, &headers, &why)) {
		for (size_t i = 0; i < count; i++)
			calls[i].err = why;
		return;
	}
	SCOPED(mem_release) struct transfer *transfers = mem_zeroed(count, sizeof(*transfers));
	for (size_t i = 0; i < count; i++) {
		CURL *easy = curl_easy_duphandle(client->easy);
		if (!easy)
			abort(); // Out of memory.
		// Only TLS can agree on HTTP/2, so only there is a shared connection worth the
		// wait.
		curl_easy_setopt(easy, CURLOPT_PIPEWAIT, (long)client->url.secure);
		transfers[i] = (struct transfer){ easy, request, &calls[i].reply, &calls[i].err };
		begin(client, &transfers[i], calls[i].body, calls[i].body_size);
	}
	drive(client, transfers, count, &why);
	for (size_t i = 0; i < count; i++) {
		calls[i].answered = conclude(client, &transfers[i], &why);
		curl_easy_cleanup(transfers[i].easy);
	}
}
