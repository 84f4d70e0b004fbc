#include "base/options.h"

#include "base/buf.h"
#include "base/units.h"

#define HELP_COLUMN 30
#define LINE_WIDTH 100

static void append_default(struct buf *out, const struct option_spec *spec)
{
	const int64_t *number = spec->value;
	const char *const *text = spec->value;
	if (spec->type == OPTION_TEXT && *text && **text)
		buf_printf(out, " (default %s)", *text);
	else if (spec->type == OPTION_INTEGER && *number > 0)
		buf_printf(out, " (default %lld)", (long long)*number);
	else if (spec->type == OPTION_DURATION && *number > 0)
		buf_printf(out, " (default %s)", units_duration(*number).text);
	else if (spec->type == OPTION_SIZE && *number > 0)
		buf_printf(out, " (default %s)", units_size(*number).text);
	else if (spec->type == OPTION_REAL && *(double *)spec->value > 0)
		buf_printf(out, " (default %g)", *(double *)spec->value);
	else if (spec->choices && *(int *)spec->value >= 0)
		buf_printf(out, " (default %s)", spec->choices[*(int *)spec->value]);
}

static void print_option(const struct option_spec *spec, FILE *out)
{
	int column = spec->letter ? fprintf(out, "  -%c, --%s", spec->letter, spec->name)
				  : fprintf(out, "  --%s", spec->name);
	if (spec->placeholder && !spec->choices)
		column += fprintf(out, " %s", spec->placeholder);
	for (size_t i = 0; spec->choices && spec->choices[i]; i++)
		column += fprintf(out, "%c%s", i ? '|' : ' ', spec->choices[i]);

	SCOPED(buf_deinit) struct buf help = { 0 };
	buf_puts(&help, spec->help);
	if (spec->value)
		append_default(&help, spec);
	bool first = true;
	for (char *rest = buf_text(&help), *word; (word = strsep(&rest, " ")); first = false) {
		if (first ? column >= HELP_COLUMN : column + 1 + (int)strlen(word) > LINE_WIDTH) {
			fputc('\n', out);
			column = 0;
		}
		column += fprintf(out, "%*s %s", MAX(HELP_COLUMN - column, 0), "", word);
	}
	fputc('\n', out);
}

// scripts/manual makes manual pages and completions of this text.
void options_print_help(const struct options *options, FILE *out)
{
	fprintf(out, "%s\n\n", options->usage);
	for (size_t i = 0; i < ARRAY_SIZE(options->tables); i++)
		for (const struct option_spec *spec = options->tables[i]; spec && spec->name;
		     spec++)
			print_option(spec, out);
	if (!options->daemon)
		return;
	print_option(&(struct option_spec){ "config", .placeholder = "FILE",
					    .help = "read `flag = value` lines from FILE" },
		     out);
	fputs("\nEvery flag can also come from PERFSNAP_<FLAG>. A flag wins over a variable, and "
	      "that over the file.\n",
	      out);
}
