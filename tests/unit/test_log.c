// The daemons' log.
#include "tests/unit/unit.h"

#include "base/file.h"
#include "base/log.h"

static void read_waiting(int fd, struct buf *out)
{
	file_read_fd(fd, 16 * MIB, out, &(struct error){ 0 }); // Ends with EAGAIN.
}

TEST(a_log_that_is_not_read_drops_messages_and_says_how_many)
{
	int ends[2];
	require(pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0);
	static const char page[4096];
	while (write(ends[1], page, sizeof(page)) > 0)
		continue;
	require(fcntl(ends[1], F_SETFL, 0) == 0);
	SCOPED(fd_release) int saved = dup(STDERR_FILENO);
	SCOPED(buf_deinit) struct buf text = { 0 };
	log_configure(LOG_FORMAT_TEXT, LOG_LEVEL_INFO);

	alarm(60); // In case a write blocks.
	dup2(ends[1], STDERR_FILENO);
	for (int i = 0; i < 1000; i++)
		log_info("unheard");
	read_waiting(ends[0], &text);
	text.size = 0;
	log_info("heard");
	dup2(saved, STDERR_FILENO);
	alarm(0);

	read_waiting(ends[0], &text);
	close(ends[0]);
	close(ends[1]);
	assert_contains(buf_text(&text),
			"warning: messages dropped while the log was not read: 1000\n");
	assert_contains(buf_text(&text), "info: heard\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_log_that_is_not_read_drops_messages_and_says_how_many),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
