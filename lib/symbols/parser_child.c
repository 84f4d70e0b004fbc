// The confined parser's main loop.

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/mem.h"
#include "symbols/parser_files.h"
#include "symbols/parser_memory.h"
#include "symbols/sandbox.h"

#define MAX_FILES 8192 // With their debug files, well under the kernel's limit on mappings.
// One file may go this far past the budget, which leaves room to index millions of symbols.
#define ONE_FILE_ALLOWANCE (192 * MIB)

// False when the parent has gone.
static bool receive(struct parser_request *request, int *fd)
{
	// Waiting apart from reading lets a SIGKILL or SIGSTOP act while the request is still
	// unread, which is how the parent knows that its file is not to blame.
	TEMP_FAILURE_RETRY(
		ppoll(&(struct pollfd){ .fd = PARSER_SOCKET, .events = POLLIN }, 1, NULL, NULL));
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(*fd))];
	} control;
	struct iovec part = { request, sizeof(*request) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	if (recvmsg(PARSER_SOCKET, &message, 0) != sizeof(*request))
		return false;
	if (message.msg_controllen >= CMSG_LEN(sizeof(*fd)))
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	return true;
}

static bool reply(enum parser_call call, enum parser_status status, struct parser_results results)
{
	struct parser_reply head;
	struct iovec parts[3];
	parser_reply_encode(call, status, results, &head, parts);
	return writev(PARSER_SOCKET, parts, ARRAY_SIZE(parts)) > 0;
}

static bool confine(struct parser_files *files, struct parser_results results)
{
	struct parser_request request;
	SCOPED(fd_release) int fd = -1;
	size_t data_size;
	if (!receive(&request, &fd))
		return false;
	// More would be dropped for the budget, and inflated again, at every change of file.
	files->unpack_limit = request.value / 2;
	files->large_file = request.value / 32; // A few such would fill the room for mapped pages.
	bool confined = parser_memory_start(request.value, &data_size, results.err) &&
			sandbox_enter(PARSER_SOCKET, data_size + request.value + ONE_FILE_ALLOWANCE,
				      results.err);
	return reply(PARSER_START, confined ? PARSER_OK : PARSER_REFUSED, results) && confined;
}

static void keep_to_budget(struct parser_files *files)
{
	if (files->by_handle.count > MAX_FILES)
		parser_files_evict(files);
	// A file that is too large by itself stays until another is used.
	while (!parser_memory_fit() && files->by_handle.count > 1) {
		malloc_trim(0);
		if (!parser_memory_fit())
			parser_files_evict(files);
	}
}

int parser_child_main(void)
{
	static struct parser_files files;
	static struct parser_answer answer;
	static struct binary_info info;
	static struct error err;
	struct parser_results results = { .info = &info, .answer = &answer, .err = &err };
	prctl(PR_SET_NAME, "perfsnap-parser");
	mallopt(M_MMAP_THRESHOLD, 128 * KIB); // Fixed, so that large blocks are always given back.
	if (!confine(&files, results))
		return 1;
	struct parser_request request;
	for (int fd = -1; receive(&request, &fd); keep_to_budget(&files)) {
		enum parser_status status = parser_files_call(&files, request, fd, results);
		fd_release(&fd);
		if (request.call != PARSER_CLOSE && !reply(request.call, status, results))
			break;
	}
	return 0;
}
