#include <endian.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "agent/export/backoff.h"
#include "agent/export/envelope.h"
#include "agent/export/spool.h"
#include "base/file.h"
#include "base/log.h"
#include "temp_folder.h"
#include "unit.h"

#define BLOCK (4 * KIB)
#define NOTHING (-1)

static int state_dir = -1;
static struct spool *spool;
static int64_t now, due;

// A body starts with this.
struct note {
	int number;
	uint64_t reports;
};

// Nothing is written when a spool is destroyed, so this is also what a crash does.
static void restart(uint64_t cap)
{
	spool_destroy(spool);
	struct error err;
	spool = spool_create(state_dir, (struct spool_rules){ "peer", "peer", cap }, &err);
	if (!spool)
		fail_msg("%s", err.text);
}

static void fail_writes(bool fail)
{
	struct rlimit limit;
	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = fail ? 0 : limit.rlim_max;
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static int set_up(void **state)
{
	int failed = temp_folder_enter(state);
	state_dir = open(".", O_RDONLY | O_CLOEXEC);
	restart(GIB);
	return failed;
}

static int tear_down(void **state)
{
	fail_writes(false);
	spool_destroy(spool);
	spool = NULL;
	fd_release(&state_dir);
	return temp_folder_leave(state);
}

static void put_sized(int number, size_t size)
{
	SCOPED(buf_deinit) struct buf body = { mem_zeroed(size, 1), size, size };
	struct note note = { number, spool_unreported(spool) };
	memcpy(body.data, &note, sizeof(note));
	spool_put(spool, &body, note.reports, 0);
}

static void put(int first, int last)
{
	for (int number = first; number <= last; number++)
		put_sized(number, 100);
}

static struct note claim(void)
{
	struct parcel parcel = { 0 };
	struct note note = { NOTHING };
	if (spool_claim(spool, ++now, &parcel, &due))
		memcpy(&note, parcel.body, sizeof(note));
	buf_deinit(&parcel.file);
	return note;
}

static struct note attempt(enum verdict verdict)
{
	struct note note = claim();
	if (note.number != NOTHING)
		spool_settle(spool, verdict, "test", now);
	return note;
}

#define assert_next(verdict, expected) assert_int_equal(attempt(verdict).number, expected)

TEST(newest_first_across_restarts)
{
	put(1, 2);
	assert_next(VERDICT_UNAVAILABLE, 2);
	assert_int_equal(claim().number, 2);
	temp_folder_write("spool/peer/.0000000000000002-0.spool.tmp", "half");
	temp_folder_write("spool/peer/notes.txt", "not ours");
	restart(GIB);
	put(3, 3);
	assert_next(VERDICT_DELIVERED, 3);
	assert_next(VERDICT_DELIVERED, 2);
	put(4, 4);
	assert_next(VERDICT_DELIVERED, 4);
	assert_next(VERDICT_DELIVERED, 1);
	assert_next(VERDICT_DELIVERED, NOTHING);
	assert_int_equal(due, INT64_MAX);
	assert_int_equal(temp_folder_count("spool/peer/*"), 1);
	assert_int_equal(temp_folder_count("spool/peer/.*.tmp"), 0);
	assert_false(spool_tally(spool).lost);
}

TEST(the_cap_drops_the_oldest_but_not_the_one_being_sent)
{
	restart(3 * BLOCK);
	put(1, 1);
	claim();
	put(2, 3);
	assert_int_equal(spool_tally(spool).dropped[DROP_FULL], 0);
	put(4, 5);
	assert_int_equal(spool_tally(spool).dropped[DROP_FULL], 2);
	assert_int_equal(temp_folder_count("spool/peer/*.spool"), 3);
	spool_settle(spool, VERDICT_UNAVAILABLE, NULL, now);
	assert_next(VERDICT_DELIVERED, 5);
	assert_next(VERDICT_DELIVERED, 4);
	assert_next(VERDICT_DELIVERED, 1);
}

TEST(a_snapshot_larger_than_the_cap_goes_out_and_pushes_none_out)
{
	restart(2 * BLOCK);
	put(1, 2);
	put_sized(3, 2 * BLOCK);
	for (int number = 3; number; number--)
		assert_next(VERDICT_DELIVERED, number);
}

TEST(a_lowered_cap_holds_at_once_and_its_drops_outlive_the_run)
{
	put(1, 5);
	restart(2 * BLOCK);
	assert_int_equal(temp_folder_count("spool/peer/*.spool"), 2);
	assert_false(spool_tally(spool).lost);
	restart(2 * BLOCK);
	assert_int_equal(spool_unreported(spool), 3);
}

TEST(snapshots_that_always_fail_block_no_others)
{
	put(1, 4);
	assert_next(VERDICT_FAILED, 4);
	assert_next(VERDICT_FAILED, 3);
	assert_next(VERDICT_DELIVERED, 2);
	assert_next(VERDICT_FAILED, 4);
	assert_next(VERDICT_FAILED, 3);
	assert_next(VERDICT_DELIVERED, 1);
	assert_next(VERDICT_FAILED, NOTHING);
	int64_t first_wait = due - now;
	now = due;
	assert_next(VERDICT_FAILED, 4);
	assert_next(VERDICT_DELIVERED, 3);
	assert_next(VERDICT_FAILED, NOTHING);
	assert_true(due - now > first_wait);
	assert_int_equal(spool_tally(spool).waiting, 1);
}

TEST(damage_is_set_aside_counted_once_and_within_the_cap)
{
	put(0, 4);
	assert_int_equal(truncate("spool/peer/0000000000000004-0.spool", 50), 0);
	unlink("spool/peer/0000000000000003-0.spool");
	unlink("spool/peer/0000000000000002-0.spool");
	assert_int_equal(mkfifo("spool/peer/0000000000000002-0.spool", 0600), 0);
	assert_int_equal(rename("spool/peer/0000000000000001-0.spool", "elsewhere"), 0);
	assert_int_equal(symlink("../../elsewhere", "spool/peer/0000000000000001-0.spool"), 0);
	assert_next(VERDICT_DELIVERED, 0);
	assert_int_equal(spool_tally(spool).dropped[DROP_DAMAGED], 4);
	assert_int_equal(spool_tally(spool).waiting, 0);
	assert_int_equal(temp_folder_count("spool/peer/*.damaged"), 3);
	restart(BLOCK);
	put(5, 5);
	assert_int_equal(temp_folder_count("spool/peer/*.damaged"), 0);
	assert_int_equal(attempt(VERDICT_DELIVERED).reports, 4);
	assert_int_equal(spool_unreported(spool), 0);
}

TEST(what_is_too_old_is_dropped_and_metrics_go_oldest_first)
{
	for (int number = 1; number <= 3; number++) {
		struct note note = { number };
		spool_put(spool, &(struct buf){ (uint8_t *)&note, sizeof(note) }, 0,
			  clock_wall() - (number == 1 ? 61 : 30) * MINUTE);
	}
	spool_destroy(spool);
	spool = spool_create(state_dir, (struct spool_rules){ "peer", "peer", GIB, HOUR, true },
			     &(struct error){ 0 });
	assert_next(VERDICT_DELIVERED, 2);
	assert_next(VERDICT_DELIVERED, 3);
	assert_int_equal(spool_tally(spool).dropped[DROP_TOO_OLD], 1);
	assert_int_equal(temp_folder_count("spool/peer/*.spool"), 0);
}

TEST(a_body_that_was_replaced_is_never_sent_again)
{
	for (int failing = 0; failing < 2; failing++) {
		put_sized(1, 3 * 4096);
		claim();
		struct note rest = { 2 };
		fail_writes(failing);
		spool_replace(spool, &(struct buf){ (uint8_t *)&rest, sizeof(rest) }, 0);
		fail_writes(false);
		spool_settle(spool, VERDICT_UNAVAILABLE, NULL, now);
		assert_int_equal(spool_tally(spool).disk_bytes, failing ? 0 : 4096);
		assert_next(VERDICT_UNAVAILABLE, 2);
		restart(GIB);
		assert_next(VERDICT_DELIVERED, failing ? NOTHING : 2);
		assert_int_equal(spool_unreported(spool), failing);
	}
}

TEST(any_flipped_bit_or_cut_is_damage)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	envelope_seal(&file, (const uint8_t *)"a body", 6, 0);
	struct error err;
	assert_true(envelope_check(file.data, file.size, &err));
	for (size_t bit = 0; bit < file.size * 8; bit++) {
		assert_false(envelope_check(file.data, bit / 8, &err));
		file.data[bit / 8] ^= 1U << bit % 8;
		assert_false(envelope_check(file.data, file.size, &err));
		assert_int_equal(err.code, EBADMSG);
		file.data[bit / 8] ^= 1U << bit % 8;
	}
}

TEST(a_later_format_is_left_for_a_later_agent)
{
	uint8_t file[24] = "PSNSPOOL";
	file[16] = ENVELOPE_VERSION + 1;
	uint64_t checksum = htole64(XXH64(file + 16, 8, 0));
	memcpy(file + 8, &checksum, sizeof(checksum));
	put(0, 0);
	assert_true(file_publish(state_dir, "later", file, sizeof(file), 0600, false,
				 &(struct error){ 0 }));
	assert_int_equal(rename("later", "spool/peer/0000000000000007-0.spool"), 0);
	restart(GIB);
	assert_next(VERDICT_DELIVERED, 0);
	assert_next(VERDICT_DELIVERED, NOTHING);
	assert_int_equal(temp_folder_count("spool/peer/0000000000000007-0.spool"), 1);
	assert_int_equal(spool_unreported(spool), 0);
}

TEST(memory_stands_in_for_a_failing_disk)
{
	fail_writes(true);
	for (int number = 1; number <= 10; number++)
		put_sized(number, MIB - ENVELOPE_HEADER_BYTES);
	fail_writes(false);
	assert_int_equal(spool_tally(spool).memory_bytes, SPOOL_MAX_MEMORY);
	assert_int_equal(spool_tally(spool).dropped[DROP_DISK], 2);
	assert_next(VERDICT_DELIVERED, 10);
	put(11, 11);
	assert_int_equal(spool_tally(spool).memory_bytes, 0);
	assert_int_equal(temp_folder_count("spool/peer/*.spool"), 8);
}

TEST(a_deleted_folder_is_made_again)
{
	assert_int_equal(rmdir("spool/peer") || rmdir("spool"), 0);
	put(1, 1);
	assert_int_equal(temp_folder_count("spool/peer/*.spool"), 1);
}

TEST(a_link_in_place_of_the_folder_is_refused)
{
	struct error err;
	assert_int_equal(symlink("..", "spool/other"), 0);
	assert_null(spool_create(state_dir, (struct spool_rules){ "other", "other", GIB }, &err));
	assert_contains(err.text, "spool/other in the state folder");
}

TEST(every_snapshot_arrives_once_or_is_reported_once)
{
	enum { COUNT = 400 };
	unsigned short seed[3] = { 1, 2, 3 };
	bool arrived[COUNT] = { 0 };
	uint64_t accounted = 0;
	restart(5 * BLOCK);
	for (int number = 0; number < COUNT;) {
		long roll = nrand48(seed) % 20;
		if (roll == 0) {
			restart(5 * BLOCK);
		} else if (roll <= 2) {
			fail_writes(roll == 1);
		} else if (roll <= 10) {
			put_sized(number++, 100 + nrand48(seed) % (3 * BLOCK));
		} else {
			enum verdict verdict = nrand48(seed) % 4;
			now += nrand48(seed) % SECOND;
			struct note note = attempt(verdict);
			if (note.number == NOTHING || verdict != VERDICT_DELIVERED)
				continue;
			assert_false(arrived[note.number]);
			arrived[note.number] = true;
			accounted += 1 + note.reports;
		}
		assert_true(spool_tally(spool).disk_bytes <= 5 * BLOCK);
	}
	fail_writes(false);
	restart(5 * BLOCK);
	for (struct note note; (note = attempt(VERDICT_DELIVERED)).number != NOTHING;)
		accounted += 1 + note.reports;
	assert_int_equal(accounted + spool_unreported(spool), COUNT);
}

TEST(pauses_double_vary_and_obey_the_server)
{
	static const struct {
		unsigned failures;
		int64_t retry_after, least, most;
	} cases[] = {
		{ 1, 0, BACKOFF_FIRST / 2, BACKOFF_FIRST },
		{ 3, 0, BACKOFF_FIRST * 2, BACKOFF_FIRST * 4 },
		{ UINT32_MAX, 0, BACKOFF_MAX / 2, BACKOFF_MAX },
		{ 1, 4 * MINUTE, 4 * MINUTE, 5 * MINUTE },
		{ 1, DAY, HOUR, 75 * MINUTE },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int64_t least = INT64_MAX, most = 0;
		for (int draw = 0; draw < 100; draw++) {
			int64_t delay = backoff_delay(cases[i].failures, cases[i].retry_after);
			least = MIN(least, delay);
			most = MAX(most, delay);
		}
		assert_in_range(least, cases[i].least, most - 1);
		assert_in_range(most, least, cases[i].most);
	}
}

int main(void)
{
	signal(SIGXFSZ, SIG_IGN);
	log_configure(LOG_FORMAT_PLAIN, LOG_LEVEL_ERROR);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(newest_first_across_restarts, set_up, tear_down),
		cmocka_unit_test_setup_teardown(the_cap_drops_the_oldest_but_not_the_one_being_sent,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_snapshot_larger_than_the_cap_goes_out_and_pushes_none_out, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(
			a_lowered_cap_holds_at_once_and_its_drops_outlive_the_run, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(snapshots_that_always_fail_block_no_others, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(damage_is_set_aside_counted_once_and_within_the_cap,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			what_is_too_old_is_dropped_and_metrics_go_oldest_first, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_body_that_was_replaced_is_never_sent_again,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(any_flipped_bit_or_cut_is_damage, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_later_format_is_left_for_a_later_agent, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(memory_stands_in_for_a_failing_disk, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_deleted_folder_is_made_again, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_link_in_place_of_the_folder_is_refused, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(every_snapshot_arrives_once_or_is_reported_once,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(pauses_double_vary_and_obey_the_server, set_up,
						tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
