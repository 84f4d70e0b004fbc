#include "symbols/finder.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

// It has its own copy of all that it reads, since it may outlive its caller.
struct errand {
	struct opener_job job;
	struct located file;
	int readable;
	struct file_claim claim;
	struct witness witness;
	bool any_root;
	struct buf texts;
	size_t at;
};

static void discard(struct opener_job *job)
{
	struct errand *errand = (struct errand *)job;
	fd_release(&errand->file.fd);
	fd_release(&errand->readable);
	buf_deinit(&errand->texts);
	free(errand);
}

static struct errand *errand_create(void (*run)(struct opener_job *job), uint64_t lane)
{
	struct errand *errand = mem_zeroed(1, sizeof(*errand));
	*errand = (struct errand){ { run, discard, lane }, { .fd = -1 }, .readable = -1 };
	return errand;
}

static void run_close(struct opener_job *job)
{
	fd_release(&((struct errand *)job)->readable);
}

void found_release(struct found *found)
{
	fd_release(&found->file.fd);
	if (found->readable < 0)
		return;
	struct errand *errand = errand_create(run_close, found->lane);
	errand->job.cleans_up = true;
	errand->readable = fd_take(&found->readable);
	opener_submit(found->finder->opener, &errand->job);
}

void places_add(struct places *places, const char *root, const char *fmt, ...)
{
	char path[4096];
	va_list args;
	va_start(args, fmt);
	int length = vsnprintf(path, sizeof(path), fmt, args);
	va_end(args);
	if (length < 0 || (size_t)length >= sizeof(path))
		return;
	buf_append(&places->texts, root, strlen(root) + 1);
	buf_append(&places->texts, path, (size_t)length + 1);
}

void places_add_id(struct places *places, const char *root, const char *folder,
		   const struct build_id *id, const char *suffix)
{
	SCOPED(buf_deinit) struct buf hex = { 0 };
	text_append_hex(&hex, id->bytes, id->size);
	const char *digits = buf_text(&hex);
	if (id->size > 1)
		places_add(places, root, "%s/.build-id/%.2s/%s%s", folder, digits, digits + 2,
			   suffix);
}

void places_deinit(struct places *places)
{
	buf_deinit(&places->texts);
}

// Returns where the next place starts.
static size_t read_place(const struct buf *texts, size_t at, const char **root, const char **path)
{
	*root = (const char *)texts->data + at;
	*path = *root + strlen(*root) + 1;
	return at + strlen(*root) + strlen(*path) + 2;
}

static void run_reopen(struct opener_job *job)
{
	struct errand *errand = (struct errand *)job;
	if (errand->file.fd >= 0)
		errand->readable = locate_reopen(errand->file.fd);
}

static void run_mapped(struct opener_job *job)
{
	struct errand *errand = (struct errand *)job;
	locate_mapped(&errand->claim, &errand->witness, errand->any_root, &errand->file);
	run_reopen(job);
}

static void run_next(struct opener_job *job)
{
	struct errand *errand = (struct errand *)job;
	for (size_t next; errand->at < errand->texts.size; errand->at = next) {
		const char *root, *path;
		next = read_place(&errand->texts, errand->at, &root, &path);
		errand->file.fd = locate_in_root(root, path);
		if (errand->file.fd >= 0 && locate_state(errand->file.fd, &errand->file.state))
			run_reopen(job);
		if (errand->readable >= 0)
			return;
		fd_release(&errand->file.fd);
	}
}

static bool send_on(struct finder *finder, struct errand *errand, struct found *out, size_t *at)
{
	found_release(out);
	if (!opener_call(finder->opener, &errand->job)) {
		finder->timeouts++;
		return false;
	}
	*at = errand->at;
	if (errand->readable >= 0) {
		*out = (struct found){ errand->file, fd_take(&errand->readable), finder,
				       errand->job.lane };
		errand->file.fd = -1;
	}
	discard(&errand->job);
	return out->readable >= 0;
}

bool finder_mapped(struct finder *finder, const struct file_claim *claim,
		   const struct witness *witness, bool any_root, struct found *out)
{
	struct errand *errand = errand_create(run_mapped, claim->device);
	errand->claim = *claim;
	errand->witness = *witness;
	errand->any_root = any_root;
	buf_puts(&errand->texts, claim->path);
	errand->claim.path = buf_text(&errand->texts);
	return send_on(finder, errand, out, &(size_t){ 0 });
}

bool finder_next(struct finder *finder, uint64_t lane, struct places *places, struct found *out)
{
	if (places->next >= places->texts.size)
		return false;
	struct errand *errand = errand_create(run_next, lane);
	buf_append(&errand->texts, places->texts.data, places->texts.size);
	errand->at = places->next;
	if (!send_on(finder, errand, out, &places->next))
		return false;
	places->next = read_place(&places->texts, places->next, &places->root, &places->path);
	return true;
}

bool finder_reopen(struct finder *finder, uint64_t lane, const struct located *file,
		   struct found *out)
{
	struct errand *errand = errand_create(run_reopen, lane);
	errand->file = *file;
	errand->file.fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	return send_on(finder, errand, out, &(size_t){ 0 });
}
