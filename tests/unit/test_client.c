#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/text.h"
#include "net/client.h"
#include "net/listen.h"
#include "net/url.h"
#include "temp_folder.h"
#include "unit.h"

#define EMPTY_OK "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
#define BODY_END "<end>"

// Takes one connection, answers its requests with fixed bytes, and then waits for it to close.
struct peer {
	const char *answers[3];
	bool hang_up; // Close it instead.
	struct client *cancels; // Once it has answered.
	int listener;
	pthread_t thread;
	struct buf heard;
};

static void read_request(int fd, struct buf *heard)
{
	size_t start = heard->size;
	for (char byte; read(fd, &byte, 1) == 1;) {
		buf_append(heard, &byte, 1);
		const char *text = buf_text(heard) + start;
		if (text_ends_with(text, text_starts_with(text, "POST") ? BODY_END : "\r\n\r\n"))
			return;
	}
}

static void *serve(void *context)
{
	struct peer *peer = context;
	poll(&(struct pollfd){ peer->listener, POLLIN }, 1, -1);
	SCOPED(fd_release) int fd = accept4(peer->listener, NULL, NULL, SOCK_CLOEXEC);
	for (const char *const *answer = peer->answers; *answer; answer++) {
		read_request(fd, &peer->heard);
		send(fd, *answer, strlen(*answer), MSG_NOSIGNAL);
	}
	if (peer->cancels)
		client_cancel(peer->cancels);
	if (!peer->hang_up)
		read_request(fd, &peer->heard);
	return NULL;
}

static struct client *open_client(struct peer *peer, const char *user, const char *tail,
				  const struct client_config *config)
{
	struct error err;
	peer->listener = listen_tcp("127.0.0.1:0", &err);
	require(peer->listener >= 0);
	SCOPED(mem_release)
	char *url = mem_printf("http://%s%s%s", user, listen_address(peer->listener).text, tail);
	struct client *client = client_create(url, config, &err);
	require(client);
	return client;
}

static void start(struct peer *peer)
{
	assert_int_equal(pthread_create(&peer->thread, NULL, serve, peer), 0);
}

// Returns what the peer heard, which the caller frees.
static char *finish(struct peer *peer, struct client *client)
{
	client_destroy(client);
	pthread_join(peer->thread, NULL);
	fd_release(&peer->listener);
	return buf_text(&peer->heard);
}

TEST(urls)
{
	static const struct {
		const char *text, *name; // No name: it is refused.
		bool loopback;
	} cases[] = {
		{ "http://localhost:7447/", "http://localhost:7447", true },
		{ "HTTPS://me:s3cret@a.test/b//?key=s3cret#c", "https://a.test/b" },
		{ "http://[::1]:1", "http://[::1]:1", true },
		{ "http://127.0.0.1.a.test", "http://127.0.0.1.a.test" },
		{ "me:s3cret@a.test" },
		{ "file:///s3cret" },
		{ "http://" },
		{ "http://me:s3cret@a.test:99999" },
		{ "http://a.test/\r\nX: s3cret" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(url_deinit) struct url url = { 0 };
		struct error err;
		bool ok = url_init(&url, cases[i].text, &err);
		const char *said = ok ? url.name : err.text;
		if (cases[i].name ? strcmp(said, cases[i].name) != 0 : ok || strstr(said, "s3cret"))
			fail_msg("%s: %s", cases[i].text, said);
		assert_int_equal(url.loopback, cases[i].loopback);
	}
}

TEST(retry_after)
{
	static const struct {
		const char *value;
		int64_t seconds;
	} cases[] = {
		{ "", 0 },
		{ "120", 120 },
		{ "-5", 0 },
		{ "soon", 0 },
		{ "99999999999999999999999", 86400 },
		{ "Sun, 06 Nov 1994 08:50:07 GMT", 30 },
		{ "Sunday, 06-Nov-94 08:50:07 GMT", 30 },
		{ "Sun, 06 Nov 1994 08:00:00 GMT", 0 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(client_parse_retry_after(cases[i].value, 784111777 * SECOND),
				 cases[i].seconds * SECOND);
}

TEST(posts_and_gets_on_one_connection_with_the_current_token)
{
	temp_folder_write("token", "one\r\n");
	struct peer peer = { { "HTTP/1.1 429 Busy\r\nDate: Sun, 06 Nov 1994 08:49:37 GMT\r\n"
			       "retry-after: Sun, 06 Nov 1994 08:49:44 GMT\r\n"
			       "Content-Length: 18\r\n\r\n{\"error\":\"later\"}\n",
			       EMPTY_OK } };
	struct client *client =
		open_client(&peer, "", "/base/?db=x", &(struct client_config){ "token" });
	start(&peer);
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	struct error err;
	struct client_request post = { "/up", .content_type = "a/b", BODY_END, strlen(BODY_END) };
	assert_true(client_send(client, &post, &reply, &err));
	assert_int_equal(reply.retry_after, 7 * SECOND);
	assert_false(client_reply_check(client, &reply, &err));
	assert_contains(err.text, "/base answered 429: later");

	temp_folder_write("token", "two");
	const char *query[] = { "q", "a&b =\"", "unset", NULL, "n", "", NULL };
	assert_true(client_send(client, &(struct client_request){ "/q", query }, &reply, &err));
	assert_true(client_reply_check(client, &reply, &err));
	assert_int_equal(reply.retry_after, 0);

	SCOPED(mem_release) char *heard = finish(&peer, client);
	assert_contains(heard, "POST /base/up?db=x HTTP");
	assert_contains(heard, "Content-Type: a/b\r\nAuthorization: Bearer one\r\n");
	assert_contains(heard, BODY_END "GET /base/q?db=x&q=a%26b%20%3D%22&n= HTTP");
	assert_contains(heard, "Authorization: Bearer two\r\n");
}

TEST(a_redirect_is_a_failure_and_a_password_is_sent_but_not_shown)
{
	struct peer peer = { { "HTTP/1.1 302 Found\r\nLocation: /login\r\n"
			       "Content-Length: 0\r\n\r\n" } };
	struct client *client = open_client(&peer, "me:s3cret@", "", NULL);
	start(&peer);
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	struct error err;
	assert_true(client_send(client, &(struct client_request){ "/" }, &reply, &err));
	assert_false(client_reply_check(client, &reply, &err));
	assert_contains(err.text, "302: redirects are not followed");
	assert_null(strstr(err.text, "s3cret"));
	SCOPED(mem_release) char *heard = finish(&peer, client);
	assert_contains(heard, "Authorization: Basic bWU6czNjcmV0\r\n");
	assert_null(strstr(heard, "/login"));
}

TEST(bad_replies)
{
#define FOUR_BYTES "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"
	static const struct {
		const char *name, *answer;
		struct client_request request;
		bool hang_up, cancel;
		int code;
	} cases[] = {
		{ "at the limit", FOUR_BYTES "1234", { .max_reply = 4 } },
		{ "over the limit", FOUR_BYTES "1234", { .max_reply = 3 }, .code = EFBIG },
		{ "cut short", FOUR_BYTES "12", .hang_up = true, .code = EIO },
		{ "no answer", "", .hang_up = true, .code = EIO },
		{ "not HTTP", "SSH-2.0\r\n", .hang_up = true, .code = EIO },
		{ "stalls", FOUR_BYTES "12", { .stall = 200 * MILLISECOND }, .code = ETIMEDOUT },
		{ "too slow", "", { .timeout = 200 * MILLISECOND }, .code = ETIMEDOUT },
		{ "cancelled", "", { .stall = HOUR }, .cancel = true, .code = ECANCELED },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct peer peer = { { cases[i].answer }, cases[i].hang_up };
		struct client *client = open_client(&peer, "", "", NULL);
		peer.cancels = cases[i].cancel ? client : NULL;
		start(&peer);
		SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
		struct error err = { 0 };
		bool ok = client_send(client, &cases[i].request, &reply, &err);
		free(finish(&peer, client));
		if (ok != !cases[i].code || err.code != cases[i].code)
			fail_msg("%s: code %d, %s", cases[i].name, err.code, err.text);
	}
}

static bool take_until_stop(void *context, const uint8_t *data, size_t size, struct error *err)
{
	buf_append(context, data, size);
	return !strstr(buf_text(context), "stop") || error_set(err, EPIPE, "enough");
}

TEST(a_good_reply_may_come_in_pieces_and_be_left_unfinished)
{
	temp_folder_write("token", "s3cret");
	struct peer peer = { { "HTTP/1.1 410 Gone\r\nContent-Length: 3\r\n\r\nold",
			       "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nA: b\r\n\r\n"
			       "3\r\ngo \r\n4\r\nstop\r\n" } };
	struct client *client =
		open_client(&peer, "", "", &(struct client_config){ "token", .user = "me" });
	start(&peer);
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	SCOPED(buf_deinit) struct buf taken = { 0 };
	struct client_request request = { "/", .method = "DELETE", .max_reply = 3,
					  .on_piece = take_until_stop, .context = &taken };
	struct error err;
	assert_true(client_send(client, &request, &reply, &err));
	assert_string_equal(buf_text(&reply.body), "old");
	request.method = NULL;
	assert_false(client_send(client, &request, &reply, &err));
	assert_int_equal(err.code, EPIPE);
	assert_int_equal(reply.status, 200);
	assert_string_equal(client_header(client, "a"), "b");
	assert_string_equal(buf_text(&taken), "go stop");
	SCOPED(mem_release) char *heard = finish(&peer, client);
	assert_true(text_starts_with(heard, "DELETE / HTTP"));
	assert_contains(heard, "GET / HTTP");
	assert_contains(heard, "Authorization: Basic bWU6czNjcmV0\r\n");
}

TEST(unix_sockets)
{
	struct error err;
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	struct client *client = client_create_unix("peer.sock", &err);
	require(client);
	assert_false(client_send(client, &(struct client_request){ "/" }, &reply, &err));
	assert_int_equal(err.code, ECONNREFUSED);
	assert_contains(err.text, "peer.sock: connect: No such file");

	struct peer peer = { { EMPTY_OK }, .listener = listen_unix("peer.sock", NO_GROUP, &err) };
	start(&peer);
	const char *headers[] = { "A: b\r\nC: d", NULL };
	assert_false(
		client_send(client, &(struct client_request){ .headers = headers }, &reply, &err));
	assert_int_equal(err.code, EINVAL);
	assert_true(client_send(client, &(struct client_request){ "/" }, &reply, &err));
	assert_int_equal(reply.status, 200);
	free(finish(&peer, client));
}

TEST(bad_flags_are_named)
{
	temp_folder_write("token", "one");
	static const struct {
		struct client_config config;
		const char *message;
	} cases[] = {
		{ { .token_file = "absent" }, "--token-file: read absent: No such file" },
		{ { .token_file = "token" }, "--token-file or a user in the URL, not both" },
		{ { .ca_file = "." }, "--ca-file: . is a folder" },
		{ { .key_file = "token" }, "--key-file needs --cert-file" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		assert_null(client_create("https://me@localhost", &cases[i].config, &err));
		assert_contains(err.text, cases[i].message);
	}
}

int main(void)
{
	unsetenv("no_proxy");
	unsetenv("NO_PROXY");
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(urls),
		cmocka_unit_test(retry_after),
		cmocka_unit_test(posts_and_gets_on_one_connection_with_the_current_token),
		cmocka_unit_test(a_redirect_is_a_failure_and_a_password_is_sent_but_not_shown),
		cmocka_unit_test(bad_replies),
		cmocka_unit_test(a_good_reply_may_come_in_pieces_and_be_left_unfinished),
		cmocka_unit_test(unix_sockets),
		cmocka_unit_test(bad_flags_are_named),
	};
	return cmocka_run_group_tests(tests, temp_folder_enter, temp_folder_leave);
}
