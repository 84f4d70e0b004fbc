// The parser, in this process and confined. This program is also the child.

#include "unit.h"

#include <elf.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "symbols/parser_wire.h"
#include "symbols/sandbox.h"
#include "symbols/sites.h"
#include "temp_folder.h"

// No file is known to hang or subvert the real child. A budget of one of these gets a stand-in
// that takes a request and then behaves so.
enum misbehaviour { HANGS = 1, CRASHES, LIES };

static struct parser_answer answer;
static struct binary_info info;
static struct error err;

static int child_main(void)
{
	struct parser_request start, request;
	if (recv(PARSER_SOCKET, &start, sizeof(start), MSG_PEEK) < 0 || start.value > LIES)
		return parser_child_main();
	struct parser_reply reply = { .status = PARSER_OK };
	recv(PARSER_SOCKET, &request, sizeof(request), 0);
	send(PARSER_SOCKET, &reply, sizeof(reply), 0);
	recv(PARSER_SOCKET, &request, sizeof(request), 0);
	if (start.value == CRASHES)
		raise(SIGKILL);
	if (start.value == LIES)
		send(PARSER_SOCKET, &reply, sizeof(reply), 0);
	return pause();
}

static __attribute__((noinline)) int known_function(int x)
{
	return x + getpid();
}

static int take_bias(struct dl_phdr_info *object, size_t size, void *bias)
{
	(void)size;
	*(uint64_t *)bias = object->dlpi_addr;
	return 1;
}

static uint64_t known_address(void)
{
	uint64_t bias = 0;
	dl_iterate_phdr(take_bias, &bias);
	return (uintptr_t)known_function - bias;
}

static struct parser *confined(size_t budget, int64_t timeout)
{
	struct parser_options options = { .confined = true, .budget = budget, .timeout = timeout };
	struct parser *parser = parser_create(&options, &err);
	if (!parser)
		fail_msg("%s", err.text);
	return parser;
}

static enum parser_status try_open(struct parser *parser, uint64_t *handle)
{
	SCOPED(fd_release) int fd = open(CHILD_SELF, O_RDONLY | O_CLOEXEC);
	return parser_open(parser, fd, handle, &info, &err);
}

static uint64_t open_self(struct parser *parser)
{
	uint64_t handle;
	if (try_open(parser, &handle) != PARSER_OK)
		fail_msg("%s", err.text);
	return handle;
}

static enum parser_status look_up(struct parser *parser, uint64_t handle, unsigned more)
{
	enum parser_status status =
		parser_lookup(parser, handle, known_address(),
			      PARSER_WANT_NAMES | PARSER_WANT_RULE | more, &answer, &err);
	if (status == PARSER_OK) {
		assert_int_equal(answer.names.count, 1);
		assert_string_equal(answer.names.text + answer.names.frames[0].name,
				    "known_function");
		assert_true(answer.has_rule && answer.rule.method == CFI_TABLE);
	}
	return status;
}

static int copy_of_self(void)
{
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	int fd = memfd_create("copy", MFD_CLOEXEC);
	require(file_read(AT_FDCWD, CHILD_SELF, GIB, &bytes, &err));
	require(file_write_fd(fd, bytes.data, bytes.size, &err));
	return fd;
}

static void read_proc(struct parser *parser, const char *name, struct buf *out)
{
	SCOPED(mem_release) char *path = mem_printf("/proc/%d/%s", parser_stats(parser).pid, name);
	require(file_read(AT_FDCWD, path, 16 * MIB, out, &err));
}

TEST(many_addresses_get_the_answers_that_each_gets_alone)
{
	static struct parser_answer alone;
	const unsigned want = PARSER_WANT_NAMES | PARSER_WANT_RULE | PARSER_WANT_DWARF;
	struct parser *parser = confined(0, 0);
	uint64_t handle = open_self(parser), addresses[2 * PARSER_MAX_ADDRESSES] = { 0 };
	for (size_t i = 1; i < ARRAY_SIZE(addresses); i++)
		addresses[i] = known_address() + 37 * (i - 1);
	size_t done = 0, named = 0;
	while (done < ARRAY_SIZE(addresses)) {
		SCOPED(buf_deinit) struct buf answers = { 0 };
		assert_int_equal(parser_lookup_many(parser, handle, addresses + done,
						    ARRAY_SIZE(addresses) - done, want, &answers,
						    &err),
				 PARSER_OK);
		require(answers.size);
		struct cursor c = cursor_over(answers.data, answers.size);
		for (; parser_take_answer(&c, &answer); done++) {
			assert_int_equal(
				parser_lookup(parser, handle, addresses[done], want, &alone, &err),
				PARSER_OK);
			assert_memory_equal(&answer, &alone, offsetof(struct parser_answer, names));
			assert_int_equal(answer.names.count, alone.names.count);
			assert_memory_equal(answer.names.text, alone.names.text,
					    alone.names.text_size);
			named += alone.names.count > 0;
		}
		c = cursor_over(answers.data, sizeof(uint32_t) + sizeof(struct parser_reply) - 1);
		assert_false(parser_take_answer(&c, &answer));
	}
	assert_in_range(named, PARSER_MAX_ADDRESSES, ARRAY_SIZE(addresses) - 1);
	parser_destroy(parser);
}

TEST(both_kinds_give_the_same_answers)
{
	static struct parser_answer first;
	for (int is_confined = 0; is_confined < 2; is_confined++) {
		struct parser *parser =
			parser_create(&(struct parser_options){ .confined = is_confined }, &err);
		require(parser);
		uint64_t handle = open_self(parser), other;
		assert_true(info.is_64_bit && info.segment_count);
		assert_int_equal(look_up(parser, handle, PARSER_WANT_DWARF), PARSER_OK);
		if (!is_confined)
			first = answer;
		assert_memory_equal(&first.rule, &answer.rule, sizeof(first.rule));
		assert_memory_equal(first.names.frames, answer.names.frames,
				    sizeof(struct binary_frame));
		assert_memory_equal(first.names.text, answer.names.text, first.names.text_size);

		SCOPED(fd_release) int text = memfd_create("text", MFD_CLOEXEC);
		require(file_write_fd(text, "#!/bin/sh\n", 10, &err));
		assert_int_equal(parser_open(parser, text, &other, &info, &err), PARSER_REFUSED);
		assert_contains(err.text, "ELF");
		assert_int_equal(
			parser_attach(parser, handle, BINARY_DEBUG_FILE, text, &info, &err),
			PARSER_REFUSED);
		SCOPED(fd_release) int debug = copy_of_self();
		assert_int_equal(
			parser_attach(parser, handle, BINARY_DEBUG_FILE, debug, &info, &err),
			PARSER_OK);
		assert_int_equal(look_up(parser, handle, PARSER_WANT_DWARF), PARSER_OK);

		parser_close(parser, handle);
		parser_close(parser, handle);
		assert_int_equal(look_up(parser, handle, 0), PARSER_FORGOTTEN);
		assert_int_equal(parser_stats(parser).restarts, 0);
		parser_destroy(parser);
	}
}

static size_t resident_file_bytes(struct parser *parser)
{
	SCOPED(buf_deinit) struct buf maps = { 0 };
	read_proc(parser, "smaps", &maps);
	const char *copy = strstr(buf_text(&maps), "/memfd:copy");
	require(copy);
	return strtoull(strstr(copy, "Rss:") + 4, NULL, 10) * KIB;
}

TEST(a_large_file_is_read_for_the_answers_that_its_mapping_gives)
{
	if (geteuid()) {
		print_message("needs root, to look at a process that is not dumpable\n");
		skip();
	}
	static struct parser_answer mapped;
	const unsigned want = PARSER_WANT_NAMES | PARSER_WANT_RULE;
	SCOPED(fd_release) int fd = copy_of_self();
	assert_int_equal(ftruncate(fd, 64 * MIB), 0); // Large for the first budget only.
	struct parser *reading = confined(GIB, 0), *mapping = confined(3 * GIB, 0);
	uint64_t first, second;
	assert_int_equal(parser_open(reading, fd, &first, &info, &err), PARSER_OK);
	assert_int_equal(parser_open(mapping, fd, &second, &info, &err), PARSER_OK);
	const struct binary_segment *code = info.segments;
	while (!code->executable)
		code++;
	size_t named = 0;
	for (uint64_t at = 0; at <= code->size; at += at < 80 || code->size - at < 300 ? 1 : 211) {
		assert_int_equal(
			parser_lookup(reading, first, code->address + at, want, &answer, &err),
			PARSER_OK);
		assert_int_equal(
			parser_lookup(mapping, second, code->address + at, want, &mapped, &err),
			PARSER_OK);
		assert_memory_equal(&answer, &mapped, offsetof(struct parser_answer, names));
		assert_int_equal(answer.names.text_size, mapped.names.text_size);
		assert_memory_equal(answer.names.text, mapped.names.text, mapped.names.text_size);
		named += answer.names.count;
	}
	assert_in_range(named, 500, SIZE_MAX);
	assert_in_range(resident_file_bytes(reading), 1, resident_file_bytes(mapping) - 1);
	parser_destroy(reading);
	parser_destroy(mapping);
}

TEST(a_site_stands_for_the_neighbours_that_its_answer_names)
{
	struct parser *parser = confined(0, 0);
	assert_int_equal(look_up(parser, open_self(parser), 0), PARSER_OK);
	uint64_t start = known_address(), end = start + answer.names.same_after + 1;
	assert_int_equal(answer.names.same_before, 0);
	assert_in_range(end - start, 4, 500);
	struct sites sites = { 0 };
	// Here it lies whole in one block, wherever the linker has put it.
	const uint64_t base = MIB + 8;
	sites_note_stretch(&sites, sites_add(&sites, 0, base, &answer), &answer.names);
	assert_null(sites_add_neighbour(&sites, 1, base - 1));
	assert_null(sites_add_neighbour(&sites, 2, base + end - start));
	const struct site *last = sites_add_neighbour(&sites, 3, base + end - start - 1);
	require(last && last == sites_find(&sites, 3) && !last->rule);
	assert_int_equal(last->address, base + end - start - 1);
	assert_string_equal(strtab_text(&sites.texts, last->frames[0].name), "known_function");
	sites_deinit(&sites);
	parser_destroy(parser);
}

TEST(the_child_holds_no_privilege_secret_or_descriptor)
{
	if (geteuid()) {
		print_message("needs root, to look at a process that is not dumpable\n");
		skip();
	}
	setenv("SECRET_FOR_THE_TEST", "1", 1);
	struct parser *parser = confined(3 * GIB, 0);
	SCOPED(fd_release) int large = copy_of_self();
	uint64_t closed;
	assert_int_equal(ftruncate(large, GIB), 0);
	assert_int_equal(parser_open(parser, large, &closed, &info, &err), PARSER_OK);
	parser_close(parser, closed);
	open_self(parser); // Which is small, for this budget.
	SCOPED(buf_deinit) struct buf status = { 0 };
	SCOPED(buf_deinit) struct buf environment = { 0 };
	read_proc(parser, "status", &status);
	read_proc(parser, "environ", &environment);
	static const char *const lines[] = { "Uid:\t65534\t65534\t65534\t65534\n",
					     "Gid:\t65534\t65534\t65534\t65534\n",
					     "CapPrm:\t0000000000000000\n",
					     "CapBnd:\t0000000000000000\n",
					     "CapAmb:\t0000000000000000\n",
					     "NoNewPrivs:\t1\n",
					     "Seccomp:\t2\n" };
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_contains(buf_text(&status), lines[i]);
	assert_null(memmem(buf_text(&environment), environment.size, "SECRET", 6));
	// After the socket come its own statm and maps. The kernel gives the /proc entries of a
	// process that is not dumpable to root.
	for (int fd = PARSER_SOCKET + 2; fd < 16; fd++) {
		SCOPED(mem_release)
		char *path = mem_printf("/proc/%d/fd/%d", parser_stats(parser).pid, fd);
		struct stat link = { 0 };
		assert_int_equal(lstat(path, &link) == 0, fd == PARSER_SOCKET + 2);
		assert_int_equal(link.st_uid, 0);
	}
	parser_destroy(parser);
}

// Returns the line of the first thing that is not as it should be, or 0.
static int probe_sandbox(int file, int ours, int other)
{
#define EXPECT(condition) \
	if (!(condition)) \
	return __LINE__
#define DENIED(...) EXPECT(syscall(__VA_ARGS__) == -1 && errno == EPERM)
	struct stat status;
	struct iovec byte = { "x", 1 };
	EXPECT(sandbox_enter(ours, SIZE_MAX, &err));
	EXPECT(fstat(file, &status) == 0 && status.st_size == 1);
	EXPECT(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0) != MAP_FAILED);
	EXPECT(fcntl(file, F_DUPFD_CLOEXEC, 0) >= 0 && fcntl(file, F_DUPFD_CLOEXEC, 512) < 0);
	EXPECT(writev(ours, &byte, 1) == 1);
	DENIED(SYS_openat, AT_FDCWD, "/dev/null", O_RDONLY);
	DENIED(SYS_newfstatat, file, "/dev/null", &status, AT_EMPTY_PATH);
	DENIED(SYS_statx, AT_FDCWD, "/dev/null", 0, 0, NULL);
	DENIED(SYS_socket, AF_UNIX, SOCK_STREAM, 0);
	DENIED(SYS_execve, "/bin/false", NULL, NULL);
	DENIED(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	DENIED(SYS_ptrace, PTRACE_TRACEME, 0, 0, 0);
	DENIED(SYS_kill, getpid(), 0);
	DENIED(SYS_write, file, "x", 1);
	DENIED(SYS_writev, other, &byte, 1);
	DENIED(SYS_ftruncate, file, 0);
	DENIED(SYS_ioctl, file, 0, 0);
	DENIED(SYS_prctl, PR_SET_DUMPABLE, 1);
	DENIED(SYS_mmap, NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
	DENIED(SYS_mmap, NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return 0;
}

static int exit_status_of(pid_t pid)
{
	int status;
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

TEST(the_sandbox_allows_reading_and_nothing_else)
{
	int ends[2];
	SCOPED(fd_release) int file = memfd_create("file", MFD_CLOEXEC);
	require(file_write_fd(file, "x", 1, &err) && !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	int *line =
		mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t pid = fork();
	if (!pid) {
		*line = probe_sandbox(file, ends[0], ends[1]);
		_exit(0);
	}
	assert_int_equal(exit_status_of(pid), 0);
	assert_int_equal(*line, 0);
	close(ends[0]);
	close(ends[1]);
}

TEST(the_child_cannot_take_memory_without_end)
{
	struct parser *parser = confined(8 * MIB, 0);
	SCOPED(buf_deinit) struct buf text = { 0 };
	read_proc(parser, "status", &text);
	read_proc(parser, "limits", &text);
	size_t held = strtoull(strstr(buf_text(&text), "VmData:") + 7, NULL, 10) * KIB;
	size_t limit = strtoull(strstr(buf_text(&text), "Max data size") + 13, NULL, 10);
	assert_in_range(limit - held, 8 * MIB, 201 * MIB); // It has freed a little since.
	parser_destroy(parser);
}

TEST(a_file_cut_short_costs_only_its_own_names)
{
	struct parser *parser = confined(0, 0);
	SCOPED(fd_release) int fd = copy_of_self();
	uint64_t sound = open_self(parser), cut;
	assert_int_equal(parser_open(parser, fd, &cut, &info, &err), PARSER_OK);
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(look_up(parser, cut, 0), PARSER_FAULT);
	assert_contains(err.text, "Bus error");
	assert_int_equal(look_up(parser, sound, 0), PARSER_FORGOTTEN);
	assert_int_equal(look_up(parser, open_self(parser), 0), PARSER_OK);
	assert_int_equal(look_up(parser, sound, 0), PARSER_FORGOTTEN);
	assert_int_equal(parser_stats(parser).restarts, 1);
	parser_destroy(parser);
}

TEST(a_child_killed_between_calls_blames_no_file)
{
	struct parser *parser = confined(0, 0);
	for (int round = 0; round < 10; round++) {
		uint64_t handle = open_self(parser);
		kill(parser_stats(parser).pid, round % 4 ? SIGKILL : SIGTERM);
		if (round % 2)
			assert_int_equal(look_up(parser, handle, 0), PARSER_FORGOTTEN);
	}
	assert_int_equal(look_up(parser, open_self(parser), 0), PARSER_OK);
	assert_int_equal(parser_stats(parser).restarts, 10);
	parser_destroy(parser);
}

TEST(a_child_stopped_between_calls_blames_no_file)
{
	struct parser *parser = confined(0, 2 * SECOND);
	uint64_t handle = open_self(parser);
	kill(parser_stats(parser).pid, SIGSTOP);
	assert_int_equal(look_up(parser, handle, 0), PARSER_FORGOTTEN);
	open_self(parser);
	parser_destroy(parser);
}

TEST(a_hang_a_crash_and_a_lie_are_faults)
{
	static const struct {
		enum misbehaviour how;
		int64_t timeout;
		const char *message;
	} cases[] = {
		{ HANGS, SECOND, "no answer in 1 s" },
		{ CRASHES, MINUTE, "signal 9" },
		{ LIES, MINUTE, "malformed" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct parser *parser = confined(cases[i].how, cases[i].timeout);
		uint64_t handle;
		assert_int_equal(try_open(parser, &handle), PARSER_FAULT);
		assert_contains(err.text, cases[i].message);
		assert_int_equal(parser_stats(parser).pid, 0);
		parser_destroy(parser);
	}
}

TEST(the_budget_drops_the_files_used_longest_ago)
{
	struct parser *parser = confined(4 * MIB, MINUTE);
	uint64_t idle = open_self(parser), busy = open_self(parser);
	for (int i = 0; i < 5000; i++) {
		uint64_t handle = open_self(parser);
		assert_int_equal(look_up(parser, i % 50 ? busy : handle, 0), PARSER_OK);
	}
	assert_int_equal(look_up(parser, idle, 0), PARSER_FORGOTTEN);
	assert_int_equal(parser_stats(parser).restarts, 0);
	parser_destroy(parser);
}

TEST(files_that_do_not_fit_together_lose_their_dwarf_first)
{
	struct parser *parser = confined(MIB, MINUTE);
	uint64_t handles[60];
	unsigned provisional = 0;
	for (size_t i = 0; i < ARRAY_SIZE(handles); i++) {
		handles[i] = open_self(parser);
		assert_int_equal(look_up(parser, handles[i], PARSER_WANT_DWARF), PARSER_OK);
		for (size_t earlier = 0; earlier <= i && !provisional; earlier++) {
			assert_int_equal(look_up(parser, handles[earlier], PARSER_WANT_DWARF),
					 PARSER_OK);
			assert_int_equal(answer.names.provisional, !answer.names.frames[0].line);
			provisional += answer.names.provisional;
		}
	}
	assert_true(provisional);
	parser_destroy(parser);
}

TEST(compressed_dwarf_is_read_only_if_the_budget_holds_it)
{
	SCOPED(mem_release) char *self = realpath(CHILD_SELF, NULL);
	const char *argv[] = { "objcopy", "--compress-debug-sections", self, "packed", NULL };
	pid_t pid;
	require(!posix_spawnp(&pid, argv[0], NULL, NULL, (char **)argv, environ));
	assert_int_equal(exit_status_of(pid), 0);
	SCOPED(fd_release) int fd = open("packed", O_RDONLY | O_CLOEXEC);
	for (int is_roomy = 0; is_roomy < 2; is_roomy++) {
		struct parser *parser = confined(is_roomy ? 32 * MIB : 16 * KIB, MINUTE);
		uint64_t handle;
		assert_int_equal(parser_open(parser, fd, &handle, &info, &err), PARSER_OK);
		assert_int_equal(look_up(parser, handle, PARSER_WANT_DWARF), PARSER_OK);
		assert_int_equal(answer.names.frames[0].line != 0, is_roomy);
		parser_destroy(parser);
	}
}

TEST(replies_are_checked_field_by_field)
{
	struct __attribute__((packed)) message {
		struct parser_reply head;
		struct binary_frame frame;
		char text[3];
	} good = { { .frame_count = 1, .text_size = 3 }, { .name = 1 }, "\0f" };
	static const struct {
		const char *name;
		size_t offset;
		uint8_t value;
	} cases[] = {
		{ "status", offsetof(struct message, head.status), PARSER_FAULT },
		{ "frames", offsetof(struct message, head.frame_count), BINARY_MAX_INLINES + 1 },
		{ "short text", offsetof(struct message, head.text_size), 2 },
		{ "long text", offsetof(struct message, head.text_size), 4 },
		{ "method", offsetof(struct message, head.rule.method), CFI_SIGRETURN + 1 },
		{ "base", offsetof(struct message, head.rule.cfa_base), CFI_REGISTERS },
		{ "saved", offsetof(struct message, head.rule.saved_count), CFI_MAX_SAVED + 1 },
		{ "place", offsetof(struct message, head.rule.saved[0].base), CFI_CFA + 1 },
		{ "name", offsetof(struct message, frame.name), 3 },
		{ "file", offsetof(struct message, frame.file), 3 },
		{ "no end", offsetof(struct message, text[2]), 'x' },
	};
	struct parser_results results = { &info, &answer, &err };
	assert_int_equal(parser_reply_decode(PARSER_LOOKUP, &good, sizeof(good), results),
			 PARSER_OK);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct message bad = good;
		((uint8_t *)&bad)[cases[i].offset] = cases[i].value;
		if (parser_reply_decode(PARSER_LOOKUP, &bad, sizeof(bad), results) !=
			    PARSER_FAULT ||
		    answer.names.count)
			fail_msg("%s", cases[i].name);
	}
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], CHILD_ROLE_FLAG PARSER_CHILD_ROLE))
		return child_main();
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_kinds_give_the_same_answers),
		cmocka_unit_test(a_large_file_is_read_for_the_answers_that_its_mapping_gives),
		cmocka_unit_test(many_addresses_get_the_answers_that_each_gets_alone),
		cmocka_unit_test(a_site_stands_for_the_neighbours_that_its_answer_names),
		cmocka_unit_test(the_child_holds_no_privilege_secret_or_descriptor),
		cmocka_unit_test(the_sandbox_allows_reading_and_nothing_else),
		cmocka_unit_test(the_child_cannot_take_memory_without_end),
		cmocka_unit_test(a_file_cut_short_costs_only_its_own_names),
		cmocka_unit_test(a_child_killed_between_calls_blames_no_file),
		cmocka_unit_test(a_child_stopped_between_calls_blames_no_file),
		cmocka_unit_test(a_hang_a_crash_and_a_lie_are_faults),
		cmocka_unit_test(the_budget_drops_the_files_used_longest_ago),
		cmocka_unit_test(files_that_do_not_fit_together_lose_their_dwarf_first),
		cmocka_unit_test_setup_teardown(
			compressed_dwarf_is_read_only_if_the_budget_holds_it, temp_folder_enter,
			temp_folder_leave),
		cmocka_unit_test(replies_are_checked_field_by_field),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
