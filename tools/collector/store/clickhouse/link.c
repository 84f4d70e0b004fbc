#include "tools/collector/store/clickhouse/link.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>

#include "base/file.h"
#include "base/text.h"
#include "net/client.h"

#define MAX_PASSWORD (4 * KIB)
#define MAX_EXCERPT 350

struct connection {
	struct client *client;
	bool busy;
};

struct link {
	struct clickhouse_config config;
	const char *name;
	text_list settings; // Name, value, and so on.

	pthread_mutex_t lock; // Guards the rest.
	VEC(struct connection) connections; // At most one for each thread that uses it.
	char *barred;
	bool cancelled;
};

// The server's codes for trouble that passes: timeouts, a peer or ZooKeeper that is away, overload.
static const int passing_codes[] = { 3,	  32,  159, 164, 198, 202, 203, 209, 210,
				     225, 236, 241, 242, 244, 252, 254, 279, 285,
				     286, 289, 319, 369, 394, 439, 519, 999, 1000 };
#define CODE_NO_SPACE 243

static struct client *open_client(const struct clickhouse_config *config, struct error *err)
{
	struct client_config tls = { .ca_file = config->ca_file,
				     .cert_file = config->cert_file,
				     .key_file = config->key_file,
				     .flag_prefix = "clickhouse-" };
	return client_create(config->url, &tls, err);
}

// All of the first line, since a password may hold spaces and quotes.
static bool read_password(const char *path, struct buf *header, struct error *err)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read_text(path, MAX_PASSWORD, &text, err))
		return error_wrap(err, "--clickhouse-password-file");
	const char *password = buf_text(&text);
	buf_printf(header, "X-ClickHouse-Key: %.*s", (int)strcspn(password, "\n"), password);
	return true;
}

struct link *link_create(const struct clickhouse_config *config, struct error *err)
{
	SCOPED(buf_deinit) struct buf unused = { 0 };
	if (config->password_file && !read_password(config->password_file, &unused, err))
		return NULL;
	struct client *client = open_client(config, err);
	if (!client) {
		if (!text_starts_with(err->text, "--"))
			error_prefix(err, "--clickhouse");
		return NULL;
	}
	struct link *link = mem_zeroed(1, sizeof(*link));
	*link = (struct link){ *config, client_name(client), .lock = PTHREAD_MUTEX_INITIALIZER };
	vec_push(&link->connections, (struct connection){ client });
	// Otherwise the status is sent first, and an error is appended to the rows so far.
	link_set(link, "wait_end_of_query", "1");
	link_set(link, "buffer_size", "33554432"); // Past it, the server uses a file.
	link_set(link, "enable_http_compression", "0");
	link_set(link, "skip_unavailable_shards", "0");
	link_set(link, "distributed_ddl_task_timeout", "10");
	return link;
}

void link_destroy(struct link *link)
{
	if (!link)
		return;
	vec_each(connection, &link->connections)
		client_destroy(connection->client);
	vec_free(&link->connections);
	vec_free(&link->settings);
	free(link->barred);
	free(link);
}

const char *link_name(const struct link *link)
{
	return link->name;
}

void link_set(struct link *link, const char *setting, const char *value)
{
	size_t length = strlen(setting);
	for (const char *at = strchr(link->config.url, '?'); at; at = strchr(at + 1, '&'))
		if (strncmp(at + 1, setting, length) == 0 && at[1 + length] == '=')
			return;
	for (size_t i = 0; i < link->settings.count; i += 2)
		if (strcmp(link->settings.items[i], setting) == 0)
			return;
	vec_push(&link->settings, setting);
	vec_push(&link->settings, value);
}

void link_bar(struct link *link, const char *why)
{
	pthread_mutex_lock(&link->lock);
	free(link->barred);
	link->barred = why ? mem_string(why) : NULL;
	pthread_mutex_unlock(&link->lock);
}

void link_cancel(struct link *link)
{
	pthread_mutex_lock(&link->lock);
	link->cancelled = true;
	vec_each(connection, &link->connections)
		client_cancel(connection->client);
	pthread_mutex_unlock(&link->lock);
}

// Needs the lock.
static struct client *borrow(struct link *link, struct error *err)
{
	if (link->barred || link->cancelled) {
		error_format(err, EAGAIN, "%s",
			     link->barred ? link->barred : "the collector is stopping");
		return NULL;
	}
	vec_each(connection, &link->connections) {
		if (!connection->busy) {
			connection->busy = true;
			return connection->client;
		}
	}
	struct client *client = open_client(&link->config, err);
	if (client)
		vec_push(&link->connections, (struct connection){ client, true });
	return client;
}

static void give_back(struct link *link, const struct client *client)
{
	pthread_mutex_lock(&link->lock);
	vec_each(connection, &link->connections)
		connection->busy &= connection->client != client;
	pthread_mutex_unlock(&link->lock);
}

static int classify(int status, const char *said)
{
	const char *mark = strstr(said, "Code: ");
	long code = mark ? strtol(mark + strlen("Code: "), NULL, 10) : 0;
	if (code == CODE_NO_SPACE || strstr(said, "No space left on device"))
		return ENOSPC;
	for (size_t i = 0; i < ARRAY_SIZE(passing_codes); i++)
		if (code == passing_codes[i])
			return EAGAIN;
	return !code && (status > 500 || status == 429) ? EAGAIN : EIO; // From a proxy.
}

static bool explain(const struct link *link, struct client_reply *reply, struct error *err)
{
	const char *said = buf_text(&reply->body), *message = strstr(said, "Exception: ");
	message = message ? message + strlen("Exception: ") : said;
	SCOPED(buf_deinit) struct buf excerpt = { 0 };
	text_append_clean(&excerpt, message, strnlen(message, MAX_EXCERPT));
	return error_set(err, classify(reply->status, said), "ClickHouse at %s answered %d: %s",
			 link->name, reply->status, text_trim(buf_text(&excerpt)));
}

static bool exchange(struct link *link, struct client *client, const char *sql,
		     const struct buf *rows, struct client_reply *reply, struct error *err)
{
	const struct clickhouse_config *config = &link->config;
	SCOPED(buf_deinit) struct buf password = { 0 };
	SCOPED(mem_release)
	char *user = mem_printf("X-ClickHouse-User: %s", config->user ? config->user : "default");
	if (config->password_file && !read_password(config->password_file, &password, err))
		return false;
	const char *headers[] = { "Expect:", config->user || config->password_file ? user : NULL,
				  password.size ? buf_text(&password) : NULL, NULL };
	SCOPED(mem_release)
	const char **query = mem_zeroed(link->settings.count + 3, sizeof(*query));
	memcpy(query, link->settings.items, link->settings.count * sizeof(*query));
	query[link->settings.count] = "query";
	query[link->settings.count + 1] = rows ? sql : NULL;
	struct client_request request = { "/",
					  query,
					  headers,
					  "application/octet-stream",
					  rows ? (const void *)rows->data : sql,
					  rows ? rows->size : strlen(sql),
					  .max_reply = LINK_MAX_REPLY };
	return client_send(client, &request, reply, err);
}

// `rows` and `out` may be NULL.
static bool send_statement(struct link *link, const char *sql, const struct buf *rows,
			   struct rows *out, struct error *err)
{
	pthread_mutex_lock(&link->lock);
	struct client *client = borrow(link, err);
	pthread_mutex_unlock(&link->lock);
	if (!client) {
		err->code = EAGAIN;
		return false;
	}
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	bool replied = exchange(link, client, sql, rows, &reply, err);
	give_back(link, client);
	if (!replied) {
		err->code = err->code == EFBIG ? EIO : EAGAIN;
		return error_wrap(err, "ClickHouse");
	}
	if (reply.status != 200)
		return explain(link, &reply, err);
	if (out) {
		*out = (struct rows){ reply.body, cursor_over(reply.body.data, reply.body.size) };
		reply.body = (struct buf){ 0 };
	}
	return true;
}

static PRINTF(1, 0) char *format(const char *sql, va_list arguments)
{
	char *text;
	if (vasprintf(&text, sql, arguments) < 0)
		abort();
	return text;
}

bool link_select(struct link *link, struct rows *out, struct error *err, const char *sql, ...)
{
	va_list arguments;
	va_start(arguments, sql);
	SCOPED(mem_release) char *select = format(sql, arguments);
	va_end(arguments);
	SCOPED(mem_release) char *whole = mem_printf("%s FORMAT RowBinary", select);
	rows_deinit(out);
	return send_statement(link, whole, NULL, out, err);
}

bool link_run(struct link *link, struct error *err, const char *sql, ...)
{
	va_list arguments;
	va_start(arguments, sql);
	SCOPED(mem_release) char *whole = format(sql, arguments);
	va_end(arguments);
	return send_statement(link, whole, NULL, NULL, err);
}

bool link_insert(struct link *link, const char *into, const struct buf *rows, struct error *err)
{
	SCOPED(mem_release) char *sql = mem_printf("INSERT INTO %s FORMAT RowBinary", into);
	return !rows->size || send_statement(link, sql, rows, NULL, err);
}
