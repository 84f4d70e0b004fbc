#include "tools/collector/pyroscope/intake.h"

#include <errno.h>
#include <pthread.h>

#include "base/log.h"
#include "base/units.h"
#include "profile/gzip.h"
#include "profile/input.h"
#include "profile/snapshot.h"
#include "tools/collector/floods.h"
#include "tools/collector/pyroscope/connect.h"

#define MAX_MEMORY (256 * MIB)

struct intake {
	struct collector *collector;
	const struct server_request *request;
	struct server_reply *reply;
	bool connect;
	size_t plain_bytes; // So far.

	pthread_mutex_t lock; // For what follows.
	size_t holders; // The handler, and each snapshot that the store has yet to answer for.
	struct error failure; // Its code is 0 for none.
};

struct submission {
	struct intake *intake;
	size_t bytes;
};

struct intake *intake_begin(struct collector *collector, const struct server_request *request,
			    struct server_reply *reply, bool connect)
{
	struct intake *intake = mem_zeroed(1, sizeof(*intake));
	*intake = (struct intake){ collector, request, reply, connect, .holders = 1 };
	pthread_mutex_init(&intake->lock, NULL);
	server_defer(request);
	return intake;
}

static int status_of(const struct error *err)
{
	return err->code == EINVAL    ? 400
	       : err->code == EFBIG   ? 413
	       : err->code == EBADMSG ? 422
				      : 503;
}

static void answer(struct intake *intake)
{
	struct error *err = &intake->failure;
	if (!err->code) {
		if (intake->connect)
			connect_write(intake->request, NULL, intake->reply, err);
	} else if (status_of(err) == 503) {
		intake->collector->deferred++;
		log_every(MINUTE, LOG_LEVEL_ERROR, "cannot store a profile now: %s", err->text);
		server_reply_line(intake->reply, 503, "the collector cannot store this now: %s",
				  err->text);
	} else {
		intake->collector->refused++;
		log_every(MINUTE, LOG_LEVEL_WARNING, "refused a profile: %s", err->text);
		server_reply_line(intake->reply, status_of(err), "%s", err->text);
	}
	if (intake->connect)
		connect_finish(intake->reply);
	server_resume(intake->request);
}

// A failure that is worth a retry wins over one that is not.
void intake_end(struct intake *intake, const struct error *err)
{
	pthread_mutex_lock(&intake->lock);
	if (err && (!intake->failure.code || status_of(err) == 503))
		error_format(&intake->failure, err->code ? err->code : EIO, "%s", err->text);
	bool last = !--intake->holders;
	pthread_mutex_unlock(&intake->lock);
	if (!last)
		return;
	answer(intake);
	pthread_mutex_destroy(&intake->lock);
	free(intake);
}

static void note_outcome(void *context, bool added, const struct error *err)
{
	SCOPED(mem_release) struct submission *submission = context;
	struct collector *collector = submission->intake->collector;
	if (!err) {
		collector->stored += added;
		collector->duplicates += !added;
		collector->stored_bytes += added ? submission->bytes : 0;
	}
	intake_end(submission->intake, err);
}

static struct profile *decode(struct intake *intake, const uint8_t *data, size_t size,
			      const char **format, struct error *err)
{
	SCOPED(buf_deinit) struct buf plain = { 0 };
	if (gzip_recognize(data, size)) {
		bool whole = gzip_expand(data, size, INTAKE_MAX_PLAIN, &plain, err);
		intake->plain_bytes += plain.size;
		if (!whole && intake->plain_bytes <= INTAKE_MAX_PLAIN)
			return NULL;
		data = plain.data;
		size = plain.size;
	}
	if (intake->plain_bytes > INTAKE_MAX_PLAIN) {
		error_format(err, EFBIG, "the request decompresses to more than the limit of %s",
			     units_size(INTAKE_MAX_PLAIN).text);
		return NULL;
	}
	if (gzip_recognize(data, size) || snapshot_recognize(data, size)) {
		error_format(err, EBADMSG, "not pprof or folded text, but %s",
			     gzip_recognize(data, size)
				     ? "gzip within gzip"
				     : "a snapshot, which goes to /api/v1/snapshots");
		return NULL;
	}
	struct profile *profile;
	if (input_decode(data, size, MAX_MEMORY, &profile, format, err))
		return profile;
	profile_destroy(profile);
	err->code = err->code == EFBIG ? EFBIG : EBADMSG;
	return NULL;
}

static struct profile *adopt(struct intake *intake, const uint8_t *data, size_t size,
			     const char *process, struct adoption *how, struct error *err)
{
	const char *format;
	SCOPED(profile_release) struct profile *read = decode(intake, data, size, &format, err);
	if (!read)
		return NULL;
	bool folded = strcmp(format, "folded") == 0;
	if (folded && !read->start && process) {
		vec_open(&how->labels, 0);
		how->labels.items[0] = (struct adopt_label){ "process", process };
	}
	return adopt_profile(read, folded ? ADOPT_FOLDED : ADOPT_PPROF, how, err);
}

bool intake_add(struct intake *intake, const uint8_t *data, size_t size, const char *process,
		struct adoption *how, struct error *err)
{
	if (!size)
		return true;
	SCOPED(profile_release)
	struct profile *adopted = adopt(intake, data, size, process, how, err);
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (!adopted || !flood_check(adopted, err) || !snapshot_encode(adopted, &file, err))
		return false;
	// As for an agent's upload, the store gets what a reader of the file would.
	SCOPED(profile_release)
	struct profile *snapshot = snapshot_decode(file.data, file.size, STORE_MAX_DECODED, err);
	if (!snapshot)
		return false;
	pthread_mutex_lock(&intake->lock);
	intake->holders++;
	pthread_mutex_unlock(&intake->lock);
	struct submission submission = { intake, file.size };
	store_submit(intake->collector->store, snapshot, &file, how->now, note_outcome,
		     mem_copy(&submission, sizeof(submission)));
	return true;
}
