// Folds and encodes as the agent does, a step for each line of standard input, and answers each
// with a line of JSON. tools/bench/big_host.py gives the steps, and times them. The argument
// is how many CPUs the host has.
//
//   fold HORIZON PATH    maps and folds a file
//   release              closes that file
//   cut START END        ends a window
//   encode               makes that window's snapshot
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "fold/context.h"
#include "fold/fold.h"
#include "profile/snapshot.h"
#include "symbols/parser.h"

#define PERIOD (SECOND / 49)

struct replay {
	struct folder *folder;
	int64_t wall_offset;
	int fd;
	struct profile *profile;
	size_t window_samples, snapshot_bytes;
};

static bool fold(struct replay *replay, const char *path, int64_t horizon, struct error *err)
{
	SCOPED(buf_deinit) struct buf context = { 0 };
	context_capture(&(struct context_request){ replay->wall_offset, PERIOD, .begin = 1,
						   .horizon = horizon },
			&context);
	fd_release(&replay->fd);
	replay->fd = open(path, O_RDONLY | O_CLOEXEC);
	if (replay->fd < 0)
		return error_set(err, errno, "open %s: %m", path);
	return folder_add_context(replay->folder, context.data, context.size, err) &&
	       folder_add_fd(replay->folder, replay->fd, horizon, err);
}

static bool encode(struct replay *replay, struct error *err)
{
	SCOPED(profile_release) struct profile *profile = replay->profile;
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	replay->profile = NULL;
	bool ok = snapshot_encode(profile, &bytes, err);
	replay->snapshot_bytes = bytes.size;
	return ok;
}

static bool take_step(struct replay *replay, char *line, struct error *err)
{
	const char *verb = strsep(&line, " ");
	int64_t time = line ? strtoll(line, &line, 10) : 0;
	if (strcmp(verb, "fold") == 0 && line)
		return fold(replay, text_trim(line), time, err);
	if (strcmp(verb, "encode") == 0 && replay->profile)
		return encode(replay, err);
	if (strcmp(verb, "release") == 0) {
		fd_release(&replay->fd);
		return true;
	}
	if (strcmp(verb, "cut") != 0 || !line || replay->profile)
		return error_set(err, EINVAL, "%s: no such step here", verb);
	replay->profile =
		folder_cut(replay->folder, time, strtoll(line, NULL, 10), replay->wall_offset);
	replay->window_samples = replay->profile->samples.count;
	return true;
}

static void answer(const struct replay *replay)
{
	struct fold_stats stats = folder_stats(replay->folder);
	printf("{\"parser\":%d,\"window_samples\":%zu,\"snapshot_bytes\":%zu,\"samples\":%" PRIu64
	       ",\"late\":%" PRIu64 ",\"truncated\":%" PRIu64 ",\"frames\":%" PRIu64
	       ",\"unnamed\":%" PRIu64 "}\n",
	       stats.parser_pid, replay->window_samples, replay->snapshot_bytes, stats.samples,
	       stats.late_samples, stats.truncated_stacks, stats.frames, stats.unnamed_frames);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], CHILD_ROLE_FLAG PARSER_CHILD_ROLE) == 0)
		return parser_child_main();
	mallopt(M_ARENA_MAX, 1); // As in the agent.
	mallopt(M_MMAP_THRESHOLD, 256 * KIB);
	struct error err;
	struct replay replay = { .wall_offset = clock_wall() - clock_monotonic(), .fd = -1 };
	struct fold_options options = { .live = true, .confined = true };
	options.symbol_budget = fold_symbol_budget(argc > 1 ? strtoul(argv[1], NULL, 10) : 0);
	replay.folder = folder_create(&options, &err);
	bool ok = replay.folder;
	for (char line[4096]; ok && fgets(line, sizeof(line), stdin);)
		if ((ok = take_step(&replay, text_trim(line), &err)))
			answer(&replay);
	if (!ok)
		log_error("%s", err.text);
	fd_release(&replay.fd);
	profile_destroy(replay.profile);
	folder_destroy(replay.folder);
	return !ok;
}
