#include "agent/control/callers.h"

#include <errno.h>
#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/mem.h"

static bool is_owner(uid_t user)
{
	return user == 0 || user == geteuid();
}

static bool has_other_group(int socket, gid_t group)
{
	socklen_t size = NGROUPS_MAX * sizeof(gid_t);
	SCOPED(mem_release) gid_t *groups = mem_resize(NULL, NGROUPS_MAX, sizeof(gid_t));
	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return false;
	for (size_t i = 0; i < size / sizeof(gid_t); i++)
		if (groups[i] == group)
			return true;
	return false;
}

bool caller_may_use_socket(int socket, gid_t group, struct error *err)
{
	struct ucred peer;
	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return error_set(err, EACCES, "the caller cannot be identified: %m");
	if (is_owner(peer.uid))
		return true;
	if (group == NO_GROUP)
		return error_set(err, EACCES,
				 "user %u may not take snapshots: only the agent's user and root "
				 "may, unless the agent is given --socket-group",
				 peer.uid);
	return peer.gid == group || has_other_group(socket, group) ||
	       error_set(err, EACCES,
			 "user %u may not take snapshots: it is not in group %u (--socket-group)",
			 peer.uid, group);
}

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static void set_end(const union address *address, __be16 *port, __be32 host[4])
{
	bool v4 = address->any.sa_family == AF_INET;
	*port = v4 ? address->v4.sin_port : address->v6.sin6_port;
	if (v4)
		host[0] = address->v4.sin_addr.s_addr;
	else
		memcpy(host, &address->v6.sin6_addr, sizeof(address->v6.sin6_addr));
}

// Asks the kernel who owns the other end.
static bool find_user(int connection, uid_t *user)
{
	union address ours = { 0 }, theirs = { 0 };
	if (getsockname(connection, &ours.any, &(socklen_t){ sizeof(ours) }) < 0 ||
	    getpeername(connection, &theirs.any, &(socklen_t){ sizeof(theirs) }) < 0)
		return false;
	struct {
		struct nlmsghdr head;
		struct inet_diag_req_v2 body;
	} question = { { sizeof(question), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
		       { (uint8_t)ours.any.sa_family, IPPROTO_TCP,
			 .id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } };
	set_end(&theirs, &question.body.id.idiag_sport, question.body.id.idiag_src);
	set_end(&ours, &question.body.id.idiag_dport, question.body.id.idiag_dst);
	struct {
		struct nlmsghdr head;
		struct inet_diag_msg body;
	} answer;
	SCOPED(fd_release)
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (fd < 0 || send(fd, &question, sizeof(question), 0) < 0 ||
	    recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer))
		return false;
	*user = answer.body.idiag_uid;
	// A socket that has been closed is reported as root's.
	return answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
	       answer.body.idiag_state == TCP_ESTABLISHED && answer.body.idiag_inode;
}

bool caller_may_use_loopback(int socket, struct error *err)
{
	uid_t user;
	if (!find_user(socket, &user))
		return error_set(err, EACCES,
				 "the caller cannot be identified, so snapshots need the agent's "
				 "socket, or --listen-token-file");
	return is_owner(user) ||
	       error_set(err, EACCES,
			 "user %u may not take snapshots: without --listen-token-file only the "
			 "agent's user and root may",
			 user);
}
