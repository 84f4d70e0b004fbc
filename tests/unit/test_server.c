#include "unit.h"

#include <errno.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/file.h"
#include "net/listen.h"
#include "net/server.h"

static sem_t entered, released;

static void echo(void *context, const struct server_request *request, struct server_reply *reply)
{
	(void)context;
	const char *word = server_argument(request, "word");
	buf_printf(&reply->body, "word=%s body=%zu", word ? word : "none", request->body.size);
}

static void block(void *context, const struct server_request *request, struct server_reply *reply)
{
	sem_post(&entered);
	sem_wait(&released);
	echo(context, request, reply);
}

// More than sockets hold.
static void pour(void *context, const struct server_request *request, struct server_reply *reply)
{
	(void)context;
	(void)request;
	memset(buf_reserve(&reply->body, 32 * MIB), 'x', 32 * MIB);
	reply->body.size = 32 * MIB;
}

static const struct server_request *held;

static void hold(void *context, const struct server_request *request, struct server_reply *reply)
{
	echo(context, request, reply);
	server_defer(request);
	held = request;
	if (server_argument(request, "briefly"))
		server_resume(request);
	else
		sem_post(&entered);
}

static void let_go(void *context, const struct server_request *request)
{
	(void)context;
	server_resume(request);
	sem_post(&released);
}

static bool is_sesame(void *context, const struct server_route *route, const char *token)
{
	(void)context;
	(void)route;
	return strcmp(token, "sesame") == 0;
}

static const struct server_lane quick = { .threads = 1, .queue = 4 }, slow = { .threads = 1 };
static const struct server_route routes[] = {
	{ "GET", "/open", echo, .open = true },
	{ "GET", "/echo", echo },
	{ "POST", "/echo", echo, &quick, .max_body = 8 },
	{ "GET", "/block", block, &slow },
	{ "GET", "/pour", pour, &slow },
	{ "GET", "/hold", hold, .abandon = let_go },
	{ "GET", "/hold-in-lane", hold, &quick, .abandon = let_go },
	{ 0 },
};

static struct sockaddr_storage address;
static socklen_t address_size;

static struct server *start_on(int fd, struct server_config config)
{
	struct error err;
	address_size = sizeof(address);
	require(fd >= 0 && getsockname(fd, (struct sockaddr *)&address, &address_size) == 0);
	config.routes = routes;
	struct server *server = server_create(fd, &config, &err);
	require(server);
	return server;
}

static struct server *start(struct server_config config)
{
	return start_on(listen_tcp("127.0.0.1:0", &(struct error){ 0 }), config);
}

static int send_text(const char *text)
{
	int fd = socket(address.ss_family, SOCK_STREAM, 0);
	require(fd >= 0 && connect(fd, (struct sockaddr *)&address, address_size) == 0);
	require(file_write_fd(fd, text, strlen(text), &(struct error){ 0 }));
	return fd;
}

static void expect(int fd, const char *part)
{
	SCOPED(buf_deinit) struct buf reply = { 0 };
	require(file_read_fd(fd, MIB, &reply, &(struct error){ 0 }));
	close(fd);
	assert_contains(buf_text(&reply), part);
}

#define GET(path, headers) "GET " path " HTTP/1.1\r\nConnection: close\r\n" headers "\r\n"
#define POST(headers, body) "POST /echo HTTP/1.1\r\nConnection: close\r\n" headers "\r\n" body
#define CHUNKED "Transfer-Encoding: chunked\r\n"

TEST(addresses_are_split)
{
	static const struct {
		const char *text, *host;
		int port;
	} cases[] = {
		{ "a:1", "a", 1 }, { ":0", "", 0 },	 { "[::1]:65535", "::1", 65535 },
		{ "a", "a", -1 },  { "[::]", "::", -1 }, { "a:65536" },
		{ "::1:80" },	   { "[::1" },		 { "a:" },
		{ "a:1x" },	   { "[]:1" },		 { "http://a:1" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char host[LISTEN_MAX_HOST];
		int port;
		assert_int_equal(listen_split(cases[i].text, host, &port), cases[i].host != NULL);
		if (cases[i].host) {
			assert_string_equal(host, cases[i].host);
			assert_int_equal(port, cases[i].port);
		}
	}
}

TEST(requests_without_a_token_are_routed_and_bounded)
{
	static const char *const cases[][2] = {
		{ GET("/echo?word=a%20b", "Host: localhost:1\r\n"), "word=a b" },
		{ GET("/echo?word=%00", ""), " 400 " },
		{ GET("/nothing", ""), " 404 " },
		{ "PUT /echo HTTP/1.0\r\n\r\n", "Allow: GET, POST" },
		{ GET("/echo", "Host: [::1]:1\r\n"), " 200 " },
		{ GET("/echo", "Host: Friend.test.\r\n"), " 200 " },
		{ GET("/echo", "Host: other.test\r\n"), " 403 " },
		{ GET("/open", "Host: other.test\r\n"), " 200 " },
		{ GET("/echo", "Host: localhost:1\r\nOrigin: http://localhost:1\r\n"), " 200 " },
		{ GET("/echo", "Host: localhost:1\r\nOrigin: http://localhost:2\r\n"), " 403 " },
		{ GET("/echo", "Host: localhost:1\r\nOrigin: null\r\n"), " 403 " },
		{ POST("Content-Length: 8\r\n", "12345678"), "body=8" },
		{ POST("Content-Length: 9\r\n", "123456789"), " 413 " },
		{ POST("Content-Length: 99999999999\r\n", ""), " 413 " },
		{ POST(CHUNKED, "4\r\n1234\r\n4\r\n5678\r\n0\r\n\r\n"), "body=8" },
		{ POST(CHUNKED, "4\r\n1234\r\n5\r\n56789\r\n0\r\n\r\n"), " 413 " },
	};
	struct server *server =
		start((struct server_config){ .hosts = (const char *[]){ "friend.test" },
					      .host_count = 1,
					      .max_connections = 1 });
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect(send_text(cases[i][0]), cases[i][1]);
	server_destroy(server);
}

TEST(a_token_guards_all_but_open_routes)
{
	struct server *server = start((struct server_config){ .accepts_token = is_sesame });
	expect(send_text(GET("/open", "")), " 200 ");
	expect(send_text(GET("/echo", "")), "WWW-Authenticate: Bearer");
	expect(send_text(GET("/echo", "Authorization: Bearer sesam\r\n")), " 401 ");
	expect(send_text(GET("/echo", "Host: any.test\r\nAuthorization: bearer sesame\r\n")),
	       " 200 ");
	server_destroy(server);
}

TEST(a_full_lane_refuses_and_holds_up_no_other)
{
	sem_init(&entered, 0, 0);
	sem_init(&released, 0, 0);
	struct server *server = start((struct server_config){ .max_buffered = 4 });
	int first = send_text(GET("/block", ""));
	sem_wait(&entered);
	expect(send_text(GET("/block", "")), "Retry-After: ");
	expect(send_text(POST("Content-Length: 4\r\n", "1234")), "body=4");
	expect(send_text(POST("Content-Length: 5\r\n", "12345")), " 429 ");
	sem_post(&released);
	server_destroy(server);
	expect(first, "word=none");
}

TEST(a_deferred_reply_waits_for_its_owner_a_hangup_or_the_end)
{
	const char *const requests[][2] = {
		{ GET("/hold?word=late", ""), GET("/hold?briefly&word=soon", "") },
		{ GET("/hold-in-lane?word=late", ""), GET("/hold-in-lane?briefly&word=soon", "") },
	};
	sem_init(&entered, 0, 0);
	sem_init(&released, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		struct server *server = start((struct server_config){ 0 });
		int fd = send_text(requests[i][0]);
		sem_wait(&entered);
		const struct server_request *first = held;
		expect(send_text(requests[i][1]), "word=soon");
		server_resume(first);
		expect(fd, "word=late");

		fd = send_text(requests[i][0]);
		sem_wait(&entered);
		close(fd);
		sem_wait(&released);

		fd = send_text(requests[i][0]);
		sem_wait(&entered);
		server_destroy(server);
		sem_wait(&released);
		expect(fd, "word=late");
	}
}

TEST(a_client_that_trickles_is_cut_off)
{
	struct server *server = start((struct server_config){ .timeout = 100 * MILLISECOND });
	SCOPED(fd_release) int fd = send_text("GET /echo HTTP/1.1\r\nX: ");
	int sent = 0;
	while (sent < 600 && send(fd, "x", 1, MSG_NOSIGNAL) == 1) {
		sent++;
		usleep(50000);
	}
	assert_true(sent < 600);
	server_destroy(server);
}

TEST(replies_that_nobody_reads_cannot_pile_up)
{
	struct server *server = start((struct server_config){ .max_unread = MIB });
	int reader = send_text(GET("/pour", ""));
	char part[4096];
	require(read(reader, part, 1) == 1);
	expect(send_text(GET("/pour", "")), "still being read");
	expect(send_text(POST("Content-Length: 4\r\n", "1234")), "body=4");
	for (int round = 0; round < 2; round++) {
		size_t total = 0;
		for (ssize_t got; (got = read(reader, part, sizeof(part))) > 0;)
			total += (size_t)got;
		assert_true(total > 32 * MIB);
		close(reader);
		reader = round ? -1 : send_text(GET("/pour", ""));
	}
	server_destroy(server);
}

TEST(a_body_that_trickles_is_cut_off)
{
	struct server *server = start((struct server_config){ .timeout = 100 * MILLISECOND });
	SCOPED(fd_release) int fd = send_text(POST(CHUNKED, ""));
	int sent = 0;
	while (sent < 600 && send(fd, "1\r\nx\r\n", 6, MSG_NOSIGNAL) == 6) {
		sent++;
		usleep(50000);
	}
	assert_true(sent < 600);
	server_destroy(server);
}

TEST(a_unix_socket_is_private_and_replaces_only_a_dead_one)
{
	struct error err;
	struct stat status;
	char dir[] = "/tmp/perfsnap-test-XXXXXX";
	require(mkdtemp(dir));
	SCOPED(mem_release) char *path = mem_printf("%s/socket", dir);
	close(listen_unix(path, NO_GROUP, &err));
	struct server *server =
		start_on(listen_unix(path, getegid(), &err), (struct server_config){ 0 });
	address_size = sizeof(struct sockaddr_un);
	snprintf(((struct sockaddr_un *)&address)->sun_path, 64, "%s", path);
	require(stat(path, &status) == 0);
	assert_int_equal(status.st_mode & 0777, 0660);
	assert_int_equal(listen_unix(path, NO_GROUP, &err), -1);
	assert_int_equal(err.code, EADDRINUSE);
	expect(send_text(GET("/echo", "Host: any.test\r\n")), " 200 ");
	server_destroy(server);
	unlink(path);
	assert_int_equal(rmdir(dir), 0);
}

static const char *watched_path;
static bool seen_too_soon;

// Stands before the C library's, to look at the moment between bind() and listen().
int listen(int fd, int n)
{
	seen_too_soon |= watched_path && access(watched_path, F_OK) == 0;
	return (int)syscall(SYS_listen, fd, n);
}

TEST(a_unix_socket_appears_only_once_it_listens)
{
	struct error err;
	char dir[] = "/tmp/perfsnap-test-XXXXXX";
	require(mkdtemp(dir));
	SCOPED(mem_release) char *path = mem_printf("%s/socket", dir);
	SCOPED(mem_release) char *longest = mem_printf("%s/%0*d", dir, 107 - (int)sizeof(dir), 0);
	watched_path = path;
	assert_int_equal(close(listen_unix(path, NO_GROUP, &err)), 0);
	watched_path = NULL;
	assert_false(seen_too_soon);
	assert_int_equal(close(listen_unix(longest, NO_GROUP, &err)), 0);
	assert_true(unlink(path) == 0 && unlink(longest) == 0 && rmdir(dir) == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_are_split),
		cmocka_unit_test(requests_without_a_token_are_routed_and_bounded),
		cmocka_unit_test(a_token_guards_all_but_open_routes),
		cmocka_unit_test(a_full_lane_refuses_and_holds_up_no_other),
		cmocka_unit_test(a_deferred_reply_waits_for_its_owner_a_hangup_or_the_end),
		cmocka_unit_test(a_client_that_trickles_is_cut_off),
		cmocka_unit_test(replies_that_nobody_reads_cannot_pile_up),
		cmocka_unit_test(a_body_that_trickles_is_cut_off),
		cmocka_unit_test(a_unix_socket_is_private_and_replaces_only_a_dead_one),
		cmocka_unit_test(a_unix_socket_appears_only_once_it_listens),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
