#include "symbols/parser_link.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/vec.h"

#define DEFAULT_BUDGET (32 * MIB)
#define DEFAULT_TIMEOUT (5 * SECOND)
#define START_TIMEOUT (10 * SECOND)
#define MAX_UNREAPED 32 // Children that were killed, but are still stuck in the kernel.

struct parser_link {
	size_t budget;
	int64_t timeout;
	pid_t pid; // 0 for none.
	int socket;
	uint64_t starts;
	VEC(pid_t) unreaped;
	uint8_t reply[PARSER_REPLY_MAX_BYTES + 1]; // One more, to notice a reply that is too long.
};

static void reap(struct parser_link *link)
{
	for (size_t i = link->unreaped.count; i--;)
		if (waitpid(link->unreaped.items[i], NULL, WNOHANG))
			vec_remove(&link->unreaped, i, 1);
}

// Kills the child, and waits for it no longer than `patience`. Returns how it ended.
static struct child_ending stop(struct parser_link *link, int64_t patience)
{
	struct child_ending ending = { "ended" };
	int status;
	kill(link->pid, SIGKILL);
	fd_release(&link->socket);
	if (child_wait(link->pid, patience, &status))
		ending = child_describe(status);
	else
		vec_push(&link->unreaped, link->pid);
	link->pid = 0;
	return ending;
}

// The time is spent in quarters, and a quarter that overran counts as one: when the whole agent
// has been frozen, the child has not had that time either.
static bool wait_until_ready(int socket, short events, int64_t timeout)
{
	for (int64_t left = timeout; left > 0;) {
		int64_t slice = MIN(left, timeout / 4 + 1), began = clock_monotonic();
		struct timespec span = clock_to_timespec(slice);
		if (ppoll(&(struct pollfd){ .fd = socket, .events = events }, 1, &span, NULL) > 0)
			return true;
		int64_t spent = clock_monotonic() - began;
		left -= MIN(spent, slice);
	}
	return false;
}

static bool send_request(struct parser_link *link, struct parser_request request, int fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fd))];
	} control = { .bytes = { 0 } };
	struct iovec part = { &request, sizeof(request) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	while (sendmsg(link->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		if (errno != EAGAIN || !wait_until_ready(link->socket, POLLOUT, link->timeout))
			return false;
	return true;
}

// A child that never took the request off the socket cannot have been harmed by its file.
static enum parser_status lost_while_idle(struct parser_link *link, struct error *err)
{
	stop(link, 100 * MILLISECOND);
	error_format(err, ESTALE, "the parser was killed or stopped between calls");
	return PARSER_FORGOTTEN;
}

static enum parser_status timed_out(struct parser_link *link, int64_t timeout, struct error *err)
{
	int unread = 0;
	if (ioctl(link->socket, SIOCOUTQ, &unread) == 0 && unread)
		return lost_while_idle(link, err);
	stop(link, 10 * MILLISECOND);
	error_format(err, ETIMEDOUT, "the parser gave no answer in %g s", (double)timeout / SECOND);
	return PARSER_FAULT;
}

static enum parser_status exchange(struct parser_link *link, struct parser_request request, int fd,
				   int64_t timeout, struct parser_results results)
{
	if (!send_request(link, request, fd)) {
		if (errno != EBADF)
			return lost_while_idle(link, results.err);
		error_format(results.err, EBADF, "send a file to the parser: %m");
		return PARSER_REFUSED;
	}
	if (request.call == PARSER_CLOSE)
		return PARSER_OK;
	if (!wait_until_ready(link->socket, POLLIN, timeout))
		return timed_out(link, timeout, results.err);
	ssize_t size = recv(link->socket, link->reply, sizeof(link->reply), MSG_DONTWAIT);
	// The kernel resets a connection whose other end closed with something unread.
	if (size < 0 && errno == ECONNRESET && request.call != PARSER_START)
		return lost_while_idle(link, results.err);
	if (size <= 0) {
		error_format(results.err, EIO, "the parser %s", stop(link, SECOND).text);
		return PARSER_FAULT;
	}
	enum parser_status status = parser_reply_decode(request.call, link->reply, size, results);
	if (status == PARSER_FAULT)
		stop(link, 100 * MILLISECOND);
	return status;
}

static bool spawn(struct parser_link *link, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, errno, "socketpair: %m");
	SCOPED(fd_release) int ours = ends[0];
	SCOPED(fd_release) int theirs = ends[1];
	struct child_spec spec = {
		.path = CHILD_SELF,
		.argv = (const char *[]){ "perfsnap-parser", CHILD_ROLE_FLAG PARSER_CHILD_ROLE,
					  NULL },
		.envp = (const char *[]){ NULL },
		.fds = { -1, -1, -1, [PARSER_SOCKET] = theirs },
		.fd_count = PARSER_SOCKET + 1,
	};
#ifdef __SANITIZE_ADDRESS__
	// The leak check and the symbolizer need ptrace and exec. SIGBUS is a truncated file's
	// doing.
	spec.envp = (const char *[]){ "ASAN_OPTIONS=detect_leaks=0:symbolize=0:handle_sigbus=0:"
				      "quarantine_size_mb=1:allocator_may_return_null=1",
				      NULL };
	spec.fds[STDERR_FILENO] = STDERR_FILENO;
#endif
	pid_t pid = child_start(&spec, err);
	if (pid < 0)
		return false;
	link->pid = pid;
	link->socket = fd_take(&ours);
	link->starts++;
	return true;
}

static bool start(struct parser_link *link, struct error *err)
{
	if (link->unreaped.count >= MAX_UNREAPED)
		return error_set(err, EAGAIN, "%d parsers are stuck in the kernel", MAX_UNREAPED);
	struct parser_request request = { .call = PARSER_START, .value = link->budget };
	if (spawn(link, err) && exchange(link, request, -1, START_TIMEOUT,
					 (struct parser_results){ .err = err }) == PARSER_OK)
		return true;
	if (link->pid)
		stop(link, 100 * MILLISECOND);
	return error_wrap(err, "start the confined parser");
}

struct parser_link *parser_link_create(const struct parser_options *options, struct error *err)
{
	struct parser_link *link = mem_zeroed(1, sizeof(*link));
	link->budget = options->budget ? options->budget : DEFAULT_BUDGET;
	link->timeout = options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT;
	if (start(link, err))
		return link;
	parser_link_destroy(link);
	return NULL;
}

void parser_link_destroy(struct parser_link *link)
{
	if (!link)
		return;
	if (link->pid)
		stop(link, SECOND);
	reap(link);
	vec_free(&link->unreaped);
	free(link);
}

enum parser_status parser_link_call(struct parser_link *link, struct parser_request request, int fd,
				    struct parser_results results)
{
	reap(link);
	bool needs_handle = request.call != PARSER_OPEN &&
			    (request.call != PARSER_LIST || request.detail != LIST_DEMANGLED);
	if (link->pid) {
		enum parser_status status = exchange(link, request, fd, link->timeout, results);
		if (status != PARSER_FORGOTTEN || needs_handle || link->pid)
			return status;
	}
	if (needs_handle) {
		error_format(results.err, ESTALE, "the parser that had this file open has ended");
		return PARSER_FORGOTTEN;
	}
	return start(link, results.err) ? exchange(link, request, fd, link->timeout, results)
					: PARSER_FORGOTTEN;
}

struct parser_stats parser_link_stats(const struct parser_link *link)
{
	return (struct parser_stats){ .restarts = link->starts - 1, .pid = link->pid };
}
