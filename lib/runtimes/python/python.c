// CPython's frames. BPF reads them with each sample, so the folding half needs nothing but the
// recording. See docs/python.md.
#include "perfdata/assist.h"
#include "runtimes/python/codes.h"
#include "runtimes/python/scout.h"
#include "runtimes/python/weave.h"

struct python {
	struct runtime_host *host;
	struct python_codes codes;
	struct weaver weaver;
};

static void *create(struct runtime_host *host, __attribute__((unused)) void *scout)
{
	struct python *python = mem_zeroed(1, sizeof(*python));
	python->host = host;
	return python;
}

static void destroy(void *state)
{
	struct python *python = state;
	if (!python)
		return;
	python_codes_deinit(&python->codes);
	weaver_deinit(&python->weaver);
	free(python);
}

static void begin_round(void *state)
{
	python_codes_expire(&((struct python *)state)->codes);
}

static size_t bytes(const void *state)
{
	const struct python *python = state;
	return python_codes_bytes(&python->codes) + weaver_bytes(&python->weaver);
}

static bool take_record(void *state, unsigned kind, const struct runtime_sample *record)
{
	struct python *python = state;
	return kind != PYTHON_CODE_KIND ||
	       python_codes_add(&python->codes, assist_section(record->sample, PYTHON_CODE),
				record->time);
}

// The version is a tenant's word, and so must not make notices without number.
static void append_version(struct buf *out, uint32_t version)
{
	unsigned major = version >> 24, minor = version >> 16 & 0xff;
	if (major == 3 && minor < 64)
		buf_printf(out, "Python 3.%u", minor);
	else
		buf_puts(out, "Python");
}

static void notice_refusal(struct profile *profile, const struct python_stack *head)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	buf_puts(&text, head->refusal == PYTHON_FREE_THREADED	  ? "a free-threaded build of "
			: head->refusal == PYTHON_DEBUG_BUILD	  ? "a debug build of "
			: head->refusal != PYTHON_UNKNOWN_VERSION ? "an unusual build of "
			: head->version				  ? ""
								  : "an old version of ");
	append_version(&text, head->version);
	buf_puts(&text, " is not supported, so its stacks have only native frames");
	profile_add_notice(profile, buf_text(&text));
}

// False if none has a name, as when the descriptions of their code were in a file that was lost.
static bool name_frames(struct python *python, struct cursor frames, int64_t time)
{
	python_codes_limit_sites(&python->codes);
	python->weaver.frames.count = 0;
	bool named = false;
	for (size_t left =
		     MIN(cursor_left(&frames) / sizeof(struct python_frame), PYTHON_MAX_FRAMES);
	     left; left--) {
		struct python_frame frame;
		cursor_copy(&frames, &frame, sizeof(frame));
		struct site *site = python_codes_site(&python->codes, &frame, time);
		named |= site->frames[0].name != 0;
		vec_push(&python->weaver.frames,
			 (struct weave_frame){ { &python->codes.sites, site, FRAME_PYTHON },
					       frame.anchor });
	}
	return named;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct runtime_stack *stack)
{
	struct python *python = state;
	struct cursor section = assist_section(sample->sample, PYTHON_STACK);
	struct python_stack head;
	cursor_copy(&section, &head, sizeof(head));
	if (section.overrun)
		return;
	if (head.refusal)
		notice_refusal(python->host->profile, &head);
	else if (!name_frames(python, section, sample->time) ||
		 !weave(&python->weaver, &head, stack))
		profile_add_loss(python->host->profile, "lost_python_stacks", 1);
}

const struct runtime_ops python_ops = {
	.create = create,
	.destroy = destroy,
	.begin_round = begin_round,
	.bytes = bytes,
	.take_record = take_record,
	.rewrite = rewrite,
	.scout_create = python_scout_create,
	.scout_destroy = python_scout_destroy,
	.scout_mapped = python_scout_mapped,
	.scout_rescan = python_scout_rescan,
};
