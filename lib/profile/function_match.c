#include "profile/function_match.h"

#include "base/near.h"
#include "base/text.h"
#include "profile/tree.h"

#define SUGGESTIONS 4
#define SUGGESTED_BYTES 140 // In all, since they go into an error's text.
#define UNLIKE SIZE_MAX

// "*" stands for any text.
static bool fits(const char *pattern, const char *text, const char *end)
{
	const char *after_star = NULL, *retry = NULL;
	while (text < end) {
		if (*pattern == '*') {
			after_star = ++pattern;
			retry = text;
		} else if (*pattern == *text) {
			pattern++;
			text++;
		} else if (after_star) {
			pattern = after_star;
			text = ++retry;
		} else {
			return false;
		}
	}
	return !pattern[strspn(pattern, "*")];
}

// Where a name ends without its file, parameters, template arguments, version or clone's suffix.
static const char *bare_end(const char *name)
{
	static const char *const suffixes[] = { " (",	  "@",	   ".isra.", ".constprop.",
						".part.", ".cold", ".llvm.", ".lto_priv." };
	const char *end = name + strlen(name);
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		const char *at = strstr(name, suffixes[i]);
		if (at && at > name && (i || end[-1] == ')') && at < end)
			end = at;
	}
	if (end - name > 6 && memcmp(end - 6, " const", 6) == 0)
		end -= 6;
	for (const char *pair = "()<>"; *pair; pair += 2) {
		const char *at = end;
		for (int depth = 0; at > name && (depth || (at == end && at[-1] == pair[1]));) {
			at--;
			depth += (*at == pair[1]) - (*at == pair[0]);
		}
		// "<module>" and "f.<locals>.<lambda>" are names.
		end = at > name && at[-1] != '.' ? at : end;
	}
	return end;
}

// glibc's symbols for `read` include these, and any of them may be the one that names the frame.
static const char *without_alias(const char *name)
{
	static const char *const prefixes[] = { "__GI_", "__libc_", "__new_", "___", "__" };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		name += text_starts_with(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
	return name;
}

static bool starts_component(const char *name, const char *at)
{
	return at == name || at[-1] == '.' || at[-1] == ':';
}

static bool name_matches(const char *wanted, const char *name, bool native)
{
	const char *end = name + strlen(name), *bare = bare_end(name);
	bool starred = strchr(wanted, '*');
	for (const char *at = name; at < bare && (at == name || !starred); at++)
		if (starts_component(name, at) && (fits(wanted, at, bare) || fits(wanted, at, end)))
			return true;
	return native && fits(wanted, without_alias(name), bare);
}

static bool frame_matches(const struct profile *profile, uint32_t frame, const char *wanted,
			  struct buf *name)
{
	const struct profile_frame *row = &profile->frames.items[frame];
	const char *symbol =
		profile_text(profile, profile->functions.items[row->function].system_name);
	name->size = 0;
	profile_append_frame_name(profile, frame, name);
	if (name_matches(wanted, buf_text(name), row->kind == FRAME_NATIVE) ||
	    strcmp(wanted, symbol) == 0)
		return true;
	buf_puts(name, TREE_KERNEL_SUFFIX);
	return row->kind == FRAME_KERNEL &&
	       fits(wanted, buf_text(name), (const char *)name->data + name->size);
}

uint32_t *function_match_stacks(const struct profile *profile, const char *wanted)
{
	SCOPED(buf_deinit) struct buf name = { 0 };
	SCOPED(mem_release) bool *matches = mem_zeroed(profile->frames.count, sizeof(*matches));
	for (uint32_t i = 1; i < profile->frames.count; i++)
		matches[i] = frame_matches(profile, i, wanted, &name);
	uint32_t *found = mem_zeroed(profile->stacks.count, sizeof(*found));
	for (size_t i = 1; i < profile->stacks.count; i++) {
		struct profile_stack stack = profile->stacks.items[i];
		found[i] = matches[stack.frame] ? stack.frame : found[stack.parent];
	}
	return found;
}

static char *last_component(const char *name)
{
	const char *end = bare_end(name), *start = end;
	while (!starts_component(name, start))
		start--;
	return mem_printf("%.*s", (int)(end - start), start);
}

// Less is more alike. Only the last parts are compared, since the rest is easily got wrong.
static size_t unlikeness(const char *wanted, const char *name)
{
	SCOPED(mem_release) char *typed = last_component(wanted);
	SCOPED(mem_release) char *own = last_component(name);
	SCOPED(near_deinit) struct near near = { typed };
	near_offer(&near, own);
	return near.names[0] ? near.distances[0] : strcasestr(name, wanted) ? UNLIKE - 1 : UNLIKE;
}

struct candidate {
	const char *name;
	size_t unlikeness;
	bool interpreted;
	double weight;
};

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	if (a->unlikeness != b->unlikeness)
		return COMPARE(a->unlikeness, b->unlikeness);
	if (a->interpreted != b->interpreted)
		return COMPARE(b->interpreted, a->interpreted);
	return a->weight != b->weight ? COMPARE(b->weight, a->weight) : strcmp(a->name, b->name);
}

// A stack's weight goes to its innermost named frame outside the kernel. Every other frame that it
// passes gets a trace, to be found by likeness.
static double *weigh_frames(const struct profile *profile, double *weights)
{
	double *sums = mem_zeroed(profile->frames.count, sizeof(*sums));
	SCOPED(mem_release) bool *used = mem_zeroed(profile->stacks.count, sizeof(*used));
	for (size_t i = profile->stacks.count - 1; i > 0; i--) {
		struct profile_stack stack = profile->stacks.items[i];
		const struct profile_frame *frame = &profile->frames.items[stack.frame];
		if (!used[i] && weights[i] <= 0)
			continue;
		used[stack.parent] = true;
		bool passed = frame->kind == FRAME_KERNEL || frame->kind == FRAME_MARKER ||
			      !frame->function;
		weights[stack.parent] += passed ? weights[i] : 0;
		sums[stack.frame] += frame->function ? 1 + (passed ? 0 : weights[i]) : 0;
	}
	return sums;
}

bool function_match_suggest(const struct profile *profile, double *weights, const char *wanted,
			    struct buf *out)
{
	SCOPED(mem_release) double *sums = weigh_frames(profile, weights);
	SCOPED(strtab_deinit) struct strtab names = { 0 };
	SCOPED(buf_deinit) struct buf name = { 0 };
	VEC(struct candidate) candidates = { 0 };
	vec_reserve(&candidates, 1);
	for (uint32_t i = 1; i < profile->frames.count; i++) {
		if (sums[i] <= 0)
			continue;
		name.size = 0;
		profile_append_frame_name(profile, i, &name);
		uint32_t id = strtab_add(&names, name.data, name.size);
		if (id == candidates.count)
			vec_push(&candidates,
				 (struct candidate){ strtab_text(&names, id),
						     unlikeness(wanted, buf_text(&name)),
						     profile->frames.items[i].kind >= FRAME_JIT });
		candidates.items[id].weight += sums[i];
	}
	vec_sort(&candidates, compare_candidates);
	bool alike = candidates.count && candidates.items[0].unlikeness != UNLIKE;
	size_t start = out->size, listed = 0;
	vec_each(candidate, &candidates) {
		if (listed == SUGGESTIONS || (alike && candidate->unlikeness == UNLIKE))
			break;
		if (out->size - start + strlen(candidate->name) <= SUGGESTED_BYTES)
			buf_printf(out, "%s\"%s\"", listed++ ? ", " : "", candidate->name);
	}
	vec_free(&candidates);
	return alike;
}
