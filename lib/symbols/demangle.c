#include "symbols/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#undef ARRAY_SIZE // libiberty has its own.

#include "base/text.h"

// libiberty refuses a longer C++ name, to bound its stack. What is cut off is mostly parameters,
// which it would not read.
#define CXX_MAX_INPUT (DEMANGLE_RECURSION_LIMIT / 2)

static bool is_clone_word(const char *word, size_t length)
{
	static const char *const words[] = { "cold",   "isra",	   "constprop",	 "part",
					     "llvm",   "lto_priv", "localalias", "clone",
					     "__uniq", "__part",   "specialized" };
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strlen(words[i]) == length && memcmp(words[i], word, length) == 0)
			return true;
	return false;
}

size_t demangle_stem(const char *name, size_t length)
{
	const char *version = memchr(name, '@', length);
	if (version && version != name)
		length = version - name;
	// From the end, because a dot may be part of the name. Numbers go only with a known word.
	size_t end = length;
	for (const char *dot; (dot = memrchr(name, '.', end)) && dot != name; end = dot - name) {
		const char *word = dot + 1;
		if (is_clone_word(word, name + end - word))
			length = dot - name;
		else if (word == name + end || !isdigit((unsigned char)*word))
			break;
	}
	return length;
}

struct sink {
	char *text;
	size_t size;
	bool is_rust;
	jmp_buf full;
};

// A short name can expand without end, and the demanglers have no other way to be stopped.
static void collect(const char *piece, size_t size, void *context)
{
	struct sink *sink = context;
	size_t taken = MIN(size, DEMANGLE_MAX - 1 - sink->size);
	memcpy(sink->text + sink->size, piece, taken);
	sink->size += taken;
	if (taken == size)
		return;
	// They hold heap memory only while they give out a Rust identifier that is not ASCII.
	for (size_t i = 0; sink->is_rust && i < size; i++)
		if (!isascii(piece[i]))
			return;
	longjmp(sink->full, 1);
}

static bool expand(const char *name, struct sink *sink)
{
	sink->size = 0;
	if (setjmp(sink->full))
		return true;
	if (sink->is_rust)
		return rust_demangle_callback(name, DMGL_NO_OPTS, collect, sink);
	return cplus_demangle_v3_callback(name, DMGL_NO_OPTS, collect, sink);
}

void demangle(const char *name, char out[static DEMANGLE_MAX])
{
	size_t length = demangle_stem(name, strnlen(name, DEMANGLE_MAX - 1));
	if (text_starts_with(name, "_Z") || text_starts_with(name, "_R")) {
		char stem[DEMANGLE_MAX];
		text_copy(stem, length + 1, name);
		// Rust's older mangling is also valid C++, so it is tried first.
		struct sink sink = { .text = out, .is_rust = true };
		bool done = expand(stem, &sink);
		if (!done) {
			stem[CXX_MAX_INPUT] = 0;
			sink.is_rust = false;
			done = expand(stem, &sink);
		}
		if (done && sink.size) {
			out[sink.size] = 0;
			return;
		}
	}
	text_copy(out, length + 1, name);
}
