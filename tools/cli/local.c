#include "tools/cli/local.h"

#include <ctype.h>
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "host/paths.h"
#include "profile/snapshot.h"

#define MAX_HEAD (16 * KIB)
#define MAX_EXCERPT 400

// Returns the descriptor, or -1 with errno set.
static int connect_to(const char *path, int64_t patience)
{
	// By way of a descriptor, since an address has room for only 107 bytes of path.
	SCOPED(fd_release) int file = open(path, O_PATH | O_CLOEXEC);
	if (file < 0)
		return -1;
	struct sockaddr_un address = { AF_UNIX };
	SCOPED(mem_release) char *alias = mem_printf("/proc/self/fd/%d", file);
	text_copy(address.sun_path, sizeof(address.sun_path),
		  strlen(path) < sizeof(address.sun_path) ? path : alias);
	struct timeval limit = { patience / SECOND, patience % SECOND / MICROSECOND };
	SCOPED(fd_release) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0 ||
	    TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
		return -1;
	return fd_take(&fd);
}

char *local_socket(void)
{
	const char *given = getenv("PERFSNAP_SOCKET");
	if (given && *given)
		return mem_string(given);
	char *own = paths_socket(NULL);
	if (geteuid() == 0)
		return own;
	SCOPED(fd_release) int fd = connect_to(own, SECOND);
	if (fd >= 0)
		return own;
	free(own);
	return mem_string(PATHS_SYSTEM_SOCKET);
}

static bool explain(const struct local_request *request, int code, struct error *err)
{
	if (code == ENOENT || code == ECONNREFUSED || code == ENOTDIR)
		return error_set(err, ECONNREFUSED,
				 "no agent is listening at %s. Start perfsnap-agent, or name its "
				 "socket with --socket or PERFSNAP_SOCKET",
				 request->socket);
	if (code == EACCES || code == EPERM)
		return error_set(err, EACCES,
				 "user %u may not use the agent at %s, which serves only its owner "
				 "and its --socket-group. Use sudo, or join that group",
				 geteuid(), request->socket);
	if (code == EAGAIN)
		return error_set(err, ETIMEDOUT, "the agent at %s gave no answer for %s",
				 request->socket, units_duration(request->patience).text);
	return error_set(err, code, "the agent at %s: %s", request->socket, strerror(code));
}

// In version 1.0 a body is never in chunks, and ends with the connection.
static void append_request(const struct local_request *request, struct buf *out)
{
	buf_printf(out, "POST %s", request->path);
	const char *separator = "?";
	for (const char *const *pair = request->query; *pair; pair += 2) {
		if (!pair[1])
			continue;
		buf_printf(out, "%s%s=", separator, pair[0]);
		separator = "&";
		for (const uint8_t *at = (const uint8_t *)pair[1]; *at; at++)
			buf_printf(out, isalnum(*at) ? "%c" : "%%%02X", *at);
	}
	buf_puts(out, " HTTP/1.0\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n");
}

bool local_parse_answer(const char *socket, struct buf *answer, struct buf *body, struct error *err)
{
	char *text = buf_text(answer), *end = strstr(text, "\r\n\r\n");
	if (!answer->size)
		return error_set(err, EPIPE, "the agent at %s ended without an answer", socket);
	if (!end || !text_starts_with(text, "HTTP/1.") || end - text < 12)
		return error_set(err, EPROTO, "what listens at %s is not an agent", socket);
	long status = strtol(text + 8, NULL, 10);
	const char *start = end + 4;
	size_t size = answer->size - (size_t)(start - text);
	if (status / 100 == 2) {
		buf_append(body, start, size);
		return true;
	}
	SCOPED(buf_deinit) struct buf said = { 0 };
	text_append_clean(&said, start, MIN(size, MAX_EXCERPT));
	return error_set(err, status == 404 ? ESRCH : EPROTO, "the agent at %s answered %ld: %s",
			 socket, status, text_trim(buf_text(&said)));
}

bool local_post(const struct local_request *request, struct buf *body, struct error *err)
{
	SCOPED(fd_release) int fd = connect_to(request->socket, request->patience);
	if (fd < 0)
		return explain(request, errno, err);
	SCOPED(buf_deinit) struct buf question = { 0 };
	SCOPED(buf_deinit) struct buf answer = { 0 };
	append_request(request, &question);
	if (!file_write_fd(fd, question.data, question.size, err) ||
	    !file_read_fd(fd, SNAPSHOT_MAX_BYTES + MAX_HEAD, &answer, err))
		return explain(request, err->code, err);
	return local_parse_answer(request->socket, &answer, body, err);
}

struct profile *local_fetch(const struct local_request *request, struct error *err)
{
	SCOPED(buf_deinit) struct buf body = { 0 };
	if (!local_post(request, &body, err))
		return NULL;
	struct profile *profile = snapshot_decode(body.data, body.size, SNAPSHOT_MAX_MEMORY, err);
	if (!profile)
		error_prefix(err, "the answer of the agent at %s", request->socket);
	return profile;
}
