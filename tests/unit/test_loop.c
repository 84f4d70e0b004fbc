// The event loop and its workers.
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/workers.h"
#include "unit.h"

static struct loop *loop;
static struct buf calls;

static int create_loop(__attribute__((unused)) void **state)
{
	loop = loop_create(&(struct error){ 0 });
	return !loop;
}

static int destroy_loop(__attribute__((unused)) void **state)
{
	loop_destroy(loop);
	buf_deinit(&calls);
	return 0;
}

static void note(void *text)
{
	buf_puts(&calls, text);
}

static void expect_calls(const char *expected)
{
	while (calls.size < strlen(expected))
		loop_turn(loop);
	assert_string_equal(buf_text(&calls), expected);
}

TEST(timers_fire_in_order_once_and_never_early)
{
	struct loop_timer a = { note, "a" }, b = { note, "b" }, c = { note, "c" },
			  d = { note, "d" };
	int64_t now = clock_monotonic();
	loop_cancel(loop, &a);
	loop_schedule(loop, &a, now);
	loop_schedule(loop, &b, now + MILLISECOND);
	loop_schedule(loop, &c, now + MILLISECOND);
	loop_schedule(loop, &d, now + 2 * MILLISECOND);
	loop_schedule(loop, &a, now + 20 * MILLISECOND);
	loop_cancel(loop, &d);
	expect_calls("bca");
	assert_true(clock_monotonic() >= now + 20 * MILLISECOND);
}

static void note_slack(void *usual)
{
	note(prctl(PR_GET_TIMERSLACK) == *(int *)usual ? "u" : "!");
}

TEST(a_leeway_holds_up_no_other_timer_and_reaches_no_callback)
{
	int usual = prctl(PR_GET_TIMERSLACK);
	struct loop_timer lax = { note_slack, &usual, .leeway = HOUR }, strict = { note, "s" };
	int64_t now = clock_monotonic();
	loop_schedule(loop, &lax, now + MILLISECOND);
	loop_schedule(loop, &strict, now + 20 * MILLISECOND);
	expect_calls("us");
}

static volatile sig_atomic_t seen_in_wait;

static void look_at_slack(__attribute__((unused)) int number)
{
	// NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is a bare system call.
	seen_in_wait |= prctl(PR_GET_TIMERSLACK) == 7 * MILLISECOND;
}

TEST(the_kernel_is_told_of_a_leeway)
{
	struct loop_timer lax = { note, "!", .leeway = 7 * MILLISECOND };
	loop_schedule(loop, &lax, clock_monotonic() + HOUR);
	signal(SIGALRM, look_at_slack);
	ualarm(1000, 1000);
	for (int turn = 0; turn < 1000 && !seen_in_wait; turn++)
		loop_turn(loop);
	signal(SIGALRM, SIG_IGN);
	ualarm(0, 0);
	loop_cancel(loop, &lax);
	assert_true(seen_in_wait);
}

static void fire_again(void *timer)
{
	note("t");
	loop_schedule(loop, timer, INT64_MIN);
}

TEST(a_timer_in_the_past_starves_nothing)
{
	struct loop_timer timer = { fire_again, &timer }, never = { note, "!" };
	loop_schedule(loop, &never, INT64_MAX);
	loop_schedule(loop, &timer, 0);
	expect_calls("tt");
	loop_post(loop, note, "p");
	expect_calls("ttpt");
}

static void note_events(__attribute__((unused)) void *context, uint32_t events)
{
	note(events == EPOLLIN ? "i" : events == EPOLLOUT ? "o" : "?");
}

TEST(watches_are_level_triggered_and_can_change)
{
	struct error err;
	SCOPED(fd_release) int fd = eventfd(1, EFD_CLOEXEC);
	struct loop_watch watch = { fd, note_events };
	require(loop_watch(loop, &watch, EPOLLIN, &err));
	expect_calls("ii");
	require(loop_watch(loop, &watch, EPOLLOUT, &err));
	expect_calls("iio");
	loop_unwatch(loop, &watch);
	loop_post(loop, note, "p");
	expect_calls("iiop");
	assert_false(loop_watch(loop, &(struct loop_watch){ -1 }, EPOLLIN, &err));
	assert_contains(err.text, "Bad file descriptor");
}

static void remove_both(void *context, __attribute__((unused)) uint32_t events)
{
	struct loop_watch *pair = context;
	for (int i = 0; i < 2; i++) {
		loop_unwatch(loop, &pair[i]);
		close(pair[i].fd);
	}
	free(pair);
	note("r");
}

TEST(a_callback_may_free_a_watch_that_is_also_ready)
{
	struct loop_watch *pair = mem_zeroed(2, sizeof(*pair));
	for (int i = 0; i < 2; i++) {
		pair[i] = (struct loop_watch){ eventfd(1, EFD_CLOEXEC), remove_both, pair };
		require(loop_watch(loop, &pair[i], EPOLLIN, &(struct error){ 0 }));
	}
	expect_calls("r");
}

static void post_another(void *text)
{
	loop_post(loop, note, text);
}

TEST(posted_calls_run_in_order_even_at_the_end)
{
	loop_post(loop, post_another, "c");
	loop_post(loop, note, "a");
	loop_post(loop, note, "b");
	loop_destroy(loop);
	loop = NULL;
	assert_string_equal(buf_text(&calls), "abc");
}

struct task {
	struct job job;
	struct workers *workers;
	pthread_t loop_thread;
	int runs, rounds;
	bool shielded; // It ran off the loop's thread, with signals blocked.
};

static void run_task(void *context)
{
	struct task *task = context;
	sigset_t blocked;
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	task->shielded = !pthread_equal(pthread_self(), task->loop_thread) &&
			 sigismember(&blocked, SIGTERM) && !sigismember(&blocked, SIGSEGV);
	task->runs++;
}

static void finish_task(void *context)
{
	struct task *task = context;
	assert_true(pthread_equal(pthread_self(), task->loop_thread));
	if (task->runs < task->rounds)
		assert_true(workers_submit(task->workers, &task->job));
	else
		note(".");
}

TEST(jobs_run_on_workers_and_end_on_the_loop)
{
	struct workers *workers = workers_create(loop, 3, &(struct error){ 0 });
	require(workers);
	struct task tasks[8];
	for (struct task *task = tasks; task < tasks + ARRAY_SIZE(tasks); task++) {
		*task = (struct task){
			{ run_task, finish_task, task }, workers, pthread_self(), .rounds = 50
		};
		assert_true(workers_submit(workers, &task->job));
		assert_false(workers_submit(workers, &task->job));
	}
	expect_calls("........");
	for (struct task *task = tasks; task < tasks + ARRAY_SIZE(tasks); task++)
		assert_true(task->runs == 50 && task->shielded && !task->job.busy);
	workers_destroy(workers);
}

static void wait_at(void *gate)
{
	sem_wait(gate);
}

static void open_gate(void *gate)
{
	sem_post(gate);
}

TEST(a_stuck_job_holds_up_neither_the_loop_nor_other_jobs)
{
	sem_t gate;
	sem_init(&gate, 0, 0);
	struct workers *workers = workers_create(loop, 2, &(struct error){ 0 });
	require(workers);
	struct job stuck = { wait_at, NULL, &gate };
	struct task other = { { run_task, finish_task, &other }, workers, pthread_self() };
	workers_submit(workers, &stuck);
	workers_submit(workers, &other.job);
	expect_calls(".");
	assert_true(stuck.busy);
	loop_post(loop, open_gate, &gate);
	while (stuck.busy)
		loop_turn(loop);
	workers_destroy(workers);
}

TEST(destroying_the_pool_runs_what_was_submitted)
{
	struct workers *workers = workers_create(loop, 1, &(struct error){ 0 });
	require(workers);
	struct job jobs[] = { { note, NULL, "a" }, { note, NULL, "b" }, { note, NULL, "c" } };
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		workers_submit(workers, &jobs[i]);
	workers_destroy(workers);
	assert_string_equal(buf_text(&calls), "abc");
	loop_turn(loop);
	assert_false(jobs[2].busy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(timers_fire_in_order_once_and_never_early,
						create_loop, destroy_loop),
		cmocka_unit_test_setup_teardown(
			a_leeway_holds_up_no_other_timer_and_reaches_no_callback, create_loop,
			destroy_loop),
		cmocka_unit_test_setup_teardown(the_kernel_is_told_of_a_leeway, create_loop,
						destroy_loop),
		cmocka_unit_test_setup_teardown(a_timer_in_the_past_starves_nothing, create_loop,
						destroy_loop),
		cmocka_unit_test_setup_teardown(watches_are_level_triggered_and_can_change,
						create_loop, destroy_loop),
		cmocka_unit_test_setup_teardown(a_callback_may_free_a_watch_that_is_also_ready,
						create_loop, destroy_loop),
		cmocka_unit_test_setup_teardown(posted_calls_run_in_order_even_at_the_end,
						create_loop, destroy_loop),
		cmocka_unit_test_setup_teardown(jobs_run_on_workers_and_end_on_the_loop,
						create_loop, destroy_loop),
		cmocka_unit_test_setup_teardown(
			a_stuck_job_holds_up_neither_the_loop_nor_other_jobs, create_loop,
			destroy_loop),
		cmocka_unit_test_setup_teardown(destroying_the_pool_runs_what_was_submitted,
						create_loop, destroy_loop),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
