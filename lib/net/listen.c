#include "net/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/text.h"

#define STREAM (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

union any_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_un local;
};

bool listen_split(const char *address, char host[LISTEN_MAX_HOST], int *port)
{
	bool bracketed = *address == '[';
	const char *name = address + bracketed;
	size_t length = strcspn(name, bracketed ? "]" : ":");
	if (length >= LISTEN_MAX_HOST || (bracketed && (!name[length] || !length)))
		return false;
	memcpy(host, name, length);
	host[length] = 0;

	const char *rest = name + length + bracketed;
	*port = -1;
	if (!*rest)
		return true;
	size_t digits = strspn(rest + 1, "0123456789");
	if (*rest != ':' || !digits || digits > 5 || rest[1 + digits])
		return false;
	*port = (int)strtol(rest + 1, NULL, 10);
	return *port <= UINT16_MAX;
}

// Returns -1 with errno set.
static int bind_tcp(const struct addrinfo *where)
{
	int fd = socket(where->ai_family, STREAM, 0);
	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (where->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (bind(fd, where->ai_addr, where->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	int code = errno;
	close(fd);
	errno = code;
	return -1;
}

// Moves on to the next address only when this machine lacks one, so that a port in use is reported.
static int bind_first(const struct addrinfo *found, int first_family)
{
	for (int pass = 0; pass < 2; pass++) {
		for (const struct addrinfo *where = found; where; where = where->ai_next) {
			if ((where->ai_family == first_family) != (pass == 0))
				continue;
			int fd = bind_tcp(where);
			if (fd >= 0 || (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL))
				return fd;
		}
	}
	return -1;
}

int listen_tcp(const char *address, struct error *err)
{
	char host[LISTEN_MAX_HOST];
	int port;
	if (!listen_split(address, host, &port) || port < 0) {
		error_format(err, EINVAL,
			     "\"%.64s\" is not an address such as 127.0.0.1:7447, [::1]:7447 or "
			     ":7447",
			     address);
		return -1;
	}
	struct addrinfo *found;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
				  .ai_flags = AI_PASSIVE | AI_NUMERICSERV };
	int code = getaddrinfo(*host ? host : NULL, strrchr(address, ':') + 1, &hints, &found);
	if (code) {
		error_format(err, EADDRNOTAVAIL, "listen on %s: %s", address, gai_strerror(code));
		return -1;
	}
	// The IPv6 wildcard serves both families.
	int fd = bind_first(found, *host ? AF_INET : AF_INET6);
	if (fd < 0)
		error_format(err, errno, "listen on %s: %m", address);
	freeaddrinfo(found);
	return fd;
}

static void remove_if_stale(const union any_address *address)
{
	struct stat status;
	SCOPED(fd_release) int probe = socket(AF_UNIX, STREAM, 0);
	if (probe >= 0 && lstat(address->local.sun_path, &status) == 0 &&
	    S_ISSOCK(status.st_mode) && connect(probe, &address->any, sizeof(address->local)) < 0 &&
	    errno == ECONNREFUSED)
		unlink(address->local.sun_path);
}

static bool make_address(const char *path, union any_address *out)
{
	*out = (union any_address){ .local.sun_family = AF_UNIX };
	text_copy(out->local.sun_path, sizeof(out->local.sun_path), path);
	return *path && strlen(path) < sizeof(out->local.sun_path);
}

// With errno set on failure, which leaves no file.
static bool listen_at(int fd, const union any_address *address, gid_t group)
{
	const char *path = address->local.sun_path;
	// Linux gives the file the socket's mode less the umask, so it is never open to others.
	if (fchmod(fd, 0600) < 0 || bind(fd, &address->any, sizeof(address->local)) < 0)
		return false;
	if (listen(fd, SOMAXCONN) == 0 &&
	    (group == NO_GROUP || lchown(path, (uid_t)-1, group) == 0) &&
	    chmod(path, group == NO_GROUP ? 0600 : 0660) == 0)
		return true;
	int code = errno;
	unlink(path);
	errno = code;
	return false;
}

// Returns 0 or the error. Either way the old name is gone. Some filesystems have only one of the
// ways.
static int move_to_new_name(const char *from, const char *to)
{
	if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
		return 0;
	int code = errno != EEXIST && link(from, to) == 0 ? 0 : errno;
	unlink(from);
	return code == EEXIST ? EADDRINUSE : code;
}

int listen_unix(const char *path, gid_t group, struct error *err)
{
	union any_address address, draft;
	if (!make_address(path, &address)) {
		error_format(err, ENAMETOOLONG,
			     "listen on \"%s\": a socket's path has 1 to %zu bytes", path,
			     sizeof(address.local.sun_path) - 1);
		return -1;
	}
	remove_if_stale(&address);

	// Clients wait for the file, so it gets its name last, unless the path is near the limit.
	SCOPED(mem_release) char *draft_path = mem_printf("%s.%d", path, getpid());
	bool has_draft = make_address(draft_path, &draft);
	if (has_draft)
		remove_if_stale(&draft);
	SCOPED(fd_release) int fd = socket(AF_UNIX, STREAM, 0);
	int code = fd >= 0 && listen_at(fd, has_draft ? &draft : &address, group) ? 0 : errno;
	bool not_given = code == EPERM && group != NO_GROUP;
	if (!code && has_draft)
		code = move_to_new_name(draft_path, path);
	if (!code)
		return fd_take(&fd);
	error_format(err, code, "listen on %s%s: %s%s", path,
		     not_given ? " and give it to its group" : "", strerror(code),
		     code == EADDRINUSE ? ". Another program listens there, or it is not a socket; "
					  "choose another path"
					: "");
	return -1;
}

struct listen_address listen_address(int fd)
{
	union any_address address = { 0 };
	socklen_t size = sizeof(address);
	char host[64] = "?", port[8] = "0";
	if (getsockname(fd, &address.any, &size) == 0)
		getnameinfo(&address.any, size, host, sizeof(host), port, sizeof(port),
			    NI_NUMERICHOST | NI_NUMERICSERV);
	struct listen_address out;
	snprintf(out.text, sizeof(out.text), strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
	return out;
}

enum listen_reach listen_reach(int fd)
{
	union any_address address = { 0 };
	if (getsockname(fd, &address.any, &(socklen_t){ sizeof(address) }) < 0)
		return LISTEN_NETWORK;
	if (address.any.sa_family == AF_UNIX)
		return LISTEN_UNIX;
	const struct in6_addr *v6 = &address.v6.sin6_addr;
	bool loopback = address.any.sa_family == AF_INET
				? ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
				: IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) &&
							       v6->s6_addr[12] == IN_LOOPBACKNET);
	return loopback ? LISTEN_LOOPBACK : LISTEN_NETWORK;
}
