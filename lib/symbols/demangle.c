#include "symbols/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#undef ARRAY_SIZE // libiberty has its own.

#include "base/text.h"

// libiberty refuses a longer C++ name, to bound its stack. What is cut off is mostly parameters,
// which it would not read.
#define CXX_MAX_INPUT (DEMANGLE_RECURSION_LIMIT / 2)
#define MAX_EXPANSION ((size_t)64 << 10) // Before it is shortened.

static bool is_clone_word(const char *word, size_t length)
{
	static const char *const words[] = { "cold",   "isra",	   "constprop",	  "part",
					     "llvm",   "lto_priv", "localalias",  "clone",
					     "__uniq", "__part",   "specialized", "warm" };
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
	char text[MAX_EXPANSION];
	size_t size;
	bool is_rust;
	jmp_buf full;
};

// A short name can expand without end, and the demanglers have no other way to be stopped.
static void collect(const char *piece, size_t size, void *context)
{
	struct sink *sink = context;
	size_t taken = MIN(size, MAX_EXPANSION - 1 - sink->size);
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

static bool is_word_byte(char c)
{
	return isalnum((unsigned char)c) || c == '_' || !isascii(c);
}

// The length of "operator<<" and its like, if one starts here.
static size_t operator_length(const char *text, const char *at)
{
	static const char *const signs[] = { "<=>", "<<=", ">>=", "->*", "<<", ">>",
					     "<=",  ">=",  "->",  "<",	 ">" };
	if (*at != 'o' || !text_starts_with(at, "operator") || (at > text && is_word_byte(at[-1])))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (text_starts_with(at + strlen("operator"), signs[i]))
			return strlen("operator") + strlen(signs[i]);
	return 0;
}

// Where the list that opens at `at` closes, or the text's end. Comparisons in it, which are written
// "(a)<(b)" and "((a)>(b))", are not brackets, and nor is an arrow.
static const char *list_end(const char *text, const char *at)
{
	for (size_t depth = 0, parentheses = 0; *at; at++) {
		size_t length = operator_length(text, at);
		if (length)
			at += length - 1;
		else if (*at == '(')
			parentheses++;
		else if (*at == ')')
			parentheses -= parentheses != 0;
		else if (!parentheses && *at == '<' && (!depth || at[-1] != ')'))
			depth++;
		else if (!parentheses && *at == '>' && at[-1] != '-' && !--depth)
			break;
	}
	return at;
}

// Cutting the end off a long name would lose the part that says which function it is.
static void shorten(const char *text, char out[static DEMANGLE_MAX])
{
	static const char elision[] = "<...>";
	size_t size = 0;
	for (const char *at = text; *at && size < DEMANGLE_MAX - 16;) {
		size_t length = operator_length(text, at);
		// Rust opens a name with "<Type as Trait>", which is no list of arguments.
		if (*at == '<' && at > text) {
			memcpy(out + size, elision, strlen(elision));
			size += strlen(elision);
			at = list_end(text, at);
			at += *at != 0;
			continue;
		}
		for (length += !length; length; length--)
			out[size++] = *at++;
	}
	out[size] = 0;
}

void demangle_shorten(char name[static DEMANGLE_MAX])
{
	if (strlen(name) <= DEMANGLE_LONG)
		return;
	char whole[DEMANGLE_MAX];
	text_copy(whole, sizeof(whole), name);
	shorten(whole, name);
}

void demangle(const char *name, char out[static DEMANGLE_MAX])
{
	size_t length = demangle_stem(name, strnlen(name, DEMANGLE_MAX - 1));
	text_copy(out, length + 1, name);
	if (!text_starts_with(name, "_Z") && !text_starts_with(name, "_R"))
		return;
	char stem[DEMANGLE_MAX];
	text_copy(stem, length + 1, name);
	struct sink sink; // Too large to clear for each name.
	// Rust's older mangling is also valid C++, so it is tried first. It ends in a hash.
	sink.is_rust = text_starts_with(name, "_R") || strstr(stem, "17h");
	bool done = sink.is_rust && expand(stem, &sink);
	if (!done) {
		stem[CXX_MAX_INPUT] = 0;
		sink.is_rust = false;
		done = expand(stem, &sink);
	}
	if (!done || !sink.size)
		return;
	sink.text[sink.size] = 0;
	if (sink.size > DEMANGLE_LONG)
		shorten(sink.text, out);
	else
		text_copy(out, DEMANGLE_MAX, sink.text);
}
