#include "profile/diff/names.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/text.h"

#define MAX_STEPS 10000 // Of one rule on one name, which is otherwise left as it is.

// In order. A rule is tried only on a name that holds its hint.
static const struct rule {
	const char *hint, *pattern, *replacement;
} rules[DIFF_NAME_RULES] = {
	// How other profilers mark inlined and compiled frames.
	{ "_[", "_\\[[ij01]\\]$", "" },
	{ " ", "( \\(inlined\\)| \\[clone [^]]*+\\])++$", "" },
	// Symbols' versions, and compilers' copies and pieces of a function.
	{ "@", "@@?[A-Z][\\w.]*+$", "" },
	{ ".",
	  "(\\.((isra|constprop|part|llvm|lto_priv|clone|__uniq|__part|specialized)(\\.\\d++)++|"
	  "(cold|localalias)(\\.\\d++)*+))++(?=(_\\[k\\])?$)",
	  "" },
	// Rust's hashes of a function and of a crate.
	{ "::h", "::h[0-9a-f]{16}$", "" },
	{ "]::", "(?<=\\w)\\[[0-9a-f]{8,16}\\](?=::)", "" },
	// The JVM's lambdas and other classes that it numbers as it makes them.
	{ "$",
	  "(\\$\\$Lambda|LambdaForm\\$\\w++|\\$Proxy)(\\$?\\d++)?+([/._]0x[0-9a-f]++)?+([/"
	  ".]\\d++)?+",
	  "$1" },
	{ "Accessor", "(Generated[A-Za-z]*?Accessor)\\d++", "$1" },
	// C++'s lambdas, as gcc and clang number them.
	{ "::", "\\{lambda\\([^#{}]*+#\\d++\\}|(?<=::)\\$_\\d++", "{lambda}" },
	// The line in "main (app.py:12)", and the address in "<function at 0x7f3a00c01b80>".
	{ ":", "(\\.\\w++)(:\\d++)++(?=\\)|$)", "$1" },
	{ " at 0x", " at 0x[0-9a-f]++", "" },
	// Addresses without a name say nothing about another build, nor does a library's version.
	{ "+0x", "^([^ ]*?)((?<=\\.so)[\\d.]++)?\\+0x[0-9a-f]++(_\\[k\\])?$", "[$1]$3" },
};

void diff_names_deinit(struct diff_names *names)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		pcre2_code_free(names->patterns[i]);
	pcre2_match_context_free(names->limits);
	buf_deinit(&names->text);
	buf_deinit(&names->scratch);
}

static void apply(struct diff_names *names, size_t at)
{
	int code;
	PCRE2_SIZE offset, size = 3 * names->text.size + 16;
	if (!names->patterns[at])
		names->patterns[at] = pcre2_compile((PCRE2_SPTR)rules[at].pattern,
						    PCRE2_ZERO_TERMINATED, 0, &code, &offset, NULL);
	if (!names->limits && (names->limits = pcre2_match_context_create(NULL)))
		pcre2_set_match_limit(names->limits, MAX_STEPS);
	names->scratch.size = 0;
	int changes =
		pcre2_substitute(names->patterns[at], names->text.data, names->text.size, 0,
				 PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_UNSET_EMPTY, NULL,
				 names->limits, (PCRE2_SPTR)rules[at].replacement,
				 PCRE2_ZERO_TERMINATED, buf_reserve(&names->scratch, size), &size);
	if (changes <= 0 || !size)
		return;
	names->text.size = 0;
	buf_append(&names->text, names->scratch.data, size);
}

// Our own names have no parameters, but those of other tools do.
static void cut_parameters(struct buf *text)
{
	const char *name = buf_text(text);
	size_t end = text->size - (text_ends_with(name, ") const") ? strlen(" const") : 0);
	if (!end || name[end - 1] != ')')
		return;
	for (size_t depth = 1, at = end - 1; at--;) {
		depth += (name[at] == ')') - (name[at] == '(');
		if (depth)
			continue;
		size_t word = strlen("operator");
		if (at && !strchr(" .:", name[at - 1]) &&
		    (at < word || memcmp(name + at - word, "operator", word) != 0))
			text->size = at;
		return;
	}
}

const char *diff_names_stem(struct diff_names *names, const char *name)
{
	names->text.size = 0;
	buf_puts(&names->text, name);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (strstr(buf_text(&names->text), rules[i].hint))
			apply(names, i);
	cut_parameters(&names->text);
	return buf_text(&names->text);
}
