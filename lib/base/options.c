#include "base/options.h"

#include <ctype.h>
#include <errno.h>

#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "base/units.h"

#define VARIABLE_PREFIX "PERFSNAP_"

// Sources are read strongest first.
enum source { FROM_FLAG = 1, FROM_VARIABLE, FROM_FILE };

struct parse {
	struct options *options;
	struct map set_by; // A spec's address to the source that set it.
	struct option_spec config;
	const char *config_path;
};

// Takes state-dir, state_dir and STATE_DIR alike, unless `exact`.
static bool same_name(const char *name, const char *given, size_t length, bool exact)
{
	for (size_t i = 0; i < length; i++) {
		int loose = given[i] == '_' ? '-' : tolower((unsigned char)given[i]);
		if (name[i] != (exact ? given[i] : loose))
			return false;
	}
	return !name[length];
}

static const struct option_spec *find(const struct parse *p, const char *name, size_t length,
				      enum source source, char letter)
{
	for (size_t i = 0; i < ARRAY_SIZE(p->options->tables); i++)
		for (const struct option_spec *spec = p->options->tables[i]; spec && spec->name;
		     spec++)
			if (letter ? spec->letter == letter
				   : same_name(spec->name, name, length, source == FROM_FLAG))
				return spec;
	bool config = p->options->daemon && source != FROM_FILE && !letter &&
		      same_name("config", name, length, source == FROM_FLAG);
	return config ? &p->config : NULL;
}

static bool parse_choice(const char *const *choices, const char *text, int *chosen,
			 struct error *err)
{
	SCOPED(buf_deinit) struct buf list = { 0 };
	for (int i = 0; choices[i]; i++) {
		if (strcasecmp(choices[i], text) == 0) {
			*chosen = i;
			return true;
		}
		buf_printf(&list, "%s%s", i ? ", " : "", choices[i]);
	}
	return error_set(err, EINVAL, "\"%.64s\" is not one of %s", text, buf_text(&list));
}

static struct units_text show_bound(const struct option_spec *spec, int64_t bound)
{
	if (spec->type == OPTION_DURATION)
		return units_duration(bound);
	if (spec->type == OPTION_SIZE)
		return units_size(bound);
	struct units_text out;
	snprintf(out.text, sizeof(out.text), "%lld", (long long)bound);
	return out;
}

static bool check_bounds(const struct option_spec *spec, const char *text, struct error *err)
{
	double value = spec->type == OPTION_REAL ? *(double *)spec->value
						 : (double)*(int64_t *)spec->value;
	if (value < (double)spec->min)
		return error_set(err, ERANGE, "%.64s is below the minimum of %s", text,
				 show_bound(spec, spec->min).text);
	if (spec->max && value > (double)spec->max)
		return error_set(err, ERANGE, "%.64s is above the maximum of %s", text,
				 show_bound(spec, spec->max).text);
	return true;
}

// No shell has expanded the "~" of a file's line, a variable or --flag=~/path.
static const char *expand_home(struct options *options, const struct option_spec *spec,
			       const char *text)
{
	static const char *const paths[] = { "DIR", "FILE", "PATH" };
	const char *home = getenv("HOME");
	if (!spec->placeholder || !home || !*home || text[0] != '~' || (text[1] && text[1] != '/'))
		return text;
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		if (strcmp(spec->placeholder, paths[i]) != 0)
			continue;
		SCOPED(mem_release) char *path = mem_printf("%s%s", home, text + 1);
		return arena_copy(&options->texts, path, strlen(path));
	}
	return text;
}

// People expect lists to add up, and one that is passed over may have held an exclusion.
static void note_replaced_list(struct options *options, const char *name)
{
	vec_each(known, &options->replaced_lists)
		if (*known == name)
			return;
	vec_push(&options->replaced_lists, name);
}

static bool assign(struct parse *p, const struct option_spec *spec, const char *given,
		   enum source source, struct error *err)
{
	static const char *const truths[] = { "false", "true", "no", "yes", "off",
					      "on",    "0",    "1",  NULL };
	uint64_t earlier = map_get(&p->set_by, (uintptr_t)spec);
	if (earlier && earlier != source) {
		if (spec->type == OPTION_LIST)
			note_replaced_list(p->options, spec->name);
		return true;
	}
	map_put(&p->set_by, (uintptr_t)spec, source);
	const char *text = arena_copy(&p->options->texts, given, strlen(given));
	int truth = 0;
	switch (spec->type) {
	case OPTION_SWITCH:
		if (!parse_choice(truths, text, &truth, err))
			return false;
		*(bool *)spec->value = truth % 2;
		return true;
	case OPTION_TEXT:
		*(const char **)spec->value = expand_home(p->options, spec, text);
		return *text || error_set(err, EINVAL, "the value is empty");
	case OPTION_LIST:
		vec_push((text_list *)spec->value, text);
		return true;
	case OPTION_INTEGER:
		return units_parse_integer(text, spec->value, err) && check_bounds(spec, text, err);
	case OPTION_DURATION:
		return units_parse_duration(text, spec->value, err) &&
		       check_bounds(spec, text, err);
	case OPTION_SIZE:
		return units_parse_size(text, spec->value, err) && check_bounds(spec, text, err);
	case OPTION_REAL:
		return units_parse_real(text, spec->value, err) && check_bounds(spec, text, err);
	case OPTION_CHOICE:
		return parse_choice(spec->choices, text, spec->value, err);
	}
	return false;
}

static bool is_known_flag(const struct parse *p, const char *word)
{
	return text_starts_with(word, "--") &&
	       find(p, word + 2, strcspn(word + 2, "="), FROM_FLAG, 0);
}

static bool read_flags(struct parse *p, int argc, char **argv, struct error *err)
{
	for (int i = 1; i < argc; i++) {
		const char *word = argv[i];
		if (strcmp(word, "--") == 0 && !p->options->daemon) {
			p->options->command = argv + i + 1;
			break;
		}
		if (word[0] != '-' || !word[1]) {
			if (p->options->daemon)
				return error_set(err, EINVAL, "unexpected argument \"%s\"", word);
			vec_push(&p->options->operands, word);
			continue;
		}
		bool is_long = word[1] == '-';
		size_t length = is_long ? strcspn(word, "=") : 2;
		const struct option_spec *spec =
			find(p, word + 2, length - 2, FROM_FLAG, is_long ? 0 : word[1]);
		if (!spec)
			return error_set(err, EINVAL, "unknown flag %.*s", (int)length, word);
		const char *value = word[length] ? word + length + is_long : NULL;
		if (!value && spec->type != OPTION_SWITCH &&
		    (++i == argc || is_known_flag(p, argv[i])))
			return error_set(err, EINVAL, "%s needs a value", word);
		if (!value)
			value = spec->type == OPTION_SWITCH ? "true" : argv[i];
		if (!assign(p, spec, value, FROM_FLAG, err))
			return error_wrap(err, "--%s", spec->name);
	}
	return true;
}

static bool read_variables(struct parse *p, struct error *err)
{
	for (char **entry = environ; *entry; entry++) {
		size_t length = strcspn(*entry, "="), skip = strlen(VARIABLE_PREFIX);
		if (!text_starts_with(*entry, VARIABLE_PREFIX) || !(*entry)[length])
			continue;
		const struct option_spec *spec =
			find(p, *entry + skip, length - skip, FROM_VARIABLE, 0);
		if (!spec) {
			// Kubernetes injects such names for a Service called perfsnap.
			vec_push(&p->options->ignored_variables,
				 arena_copy(&p->options->texts, *entry, length));
			continue;
		}
		SCOPED(mem_release) char *copy = mem_string(*entry + length + 1);
		const char *separators = spec->type == OPTION_LIST ? "\n" : "";
		for (char *rest = copy, *item; (item = strsep(&rest, separators));) {
			item = text_trim(item);
			if (*item && !assign(p, spec, item, FROM_VARIABLE, err))
				return error_wrap(err, "%.*s", (int)length, *entry);
		}
	}
	return true;
}

// Takes the quotes or the trailing comment off a value, in place.
static bool unquote(char **value, struct error *err)
{
	static const char *const quotes[][2] = {
		{ "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" }
	};
	char *text = *value;
	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
		if (!text_starts_with(text, quotes[i][0]))
			continue;
		char *to = *value = text += strlen(quotes[i][0]);
		for (; !text_starts_with(text, quotes[i][1]); *to++ = *text++) {
			if (!*text)
				return error_set(err, EINVAL, "the quote is not closed");
			text += i == 0 && text[0] == '\\' && (text[1] == '"' || text[1] == '\\');
		}
		const char *after = text_trim(text + strlen(quotes[i][1]));
		*to = 0;
		return !*after || *after == '#' ||
		       error_set(err, EINVAL, "unexpected \"%.64s\" after the quote", after);
	}
	bool quoted = false; // A selector's value may hold " #".
	for (char *at = text; *at; at++) {
		quoted ^= *at == '"';
		if (*at == '#' && !quoted && (at == text || isspace((unsigned char)at[-1]))) {
			*at = 0;
			break;
		}
	}
	*value = text_trim(text);
	return true;
}

static bool read_line(struct parse *p, char *line, struct error *err)
{
	if (!*line || *line == '#' || *line == ';' || strcmp(line, "---") == 0)
		return true;
	// A line may also be written as a flag, or as a variable.
	static const char *const prefixes[] = { "--", "export ", VARIABLE_PREFIX };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		line += text_starts_with(line, prefixes[i]) ? strlen(prefixes[i]) : 0;
	size_t length = strcspn(line, "=: \t");
	const struct option_spec *spec = find(p, line, length, FROM_FILE, 0);
	if (!spec)
		return error_set(err, EINVAL, "unknown key \"%.*s\"", (int)MIN(length, 64), line);
	char *value = text_trim(line + length);
	value = text_trim(value + (*value == '=' || *value == ':'));
	if (!unquote(&value, err))
		return error_wrap(err, "%s", spec->name);
	const char *text = !*value && spec->type == OPTION_SWITCH ? "true" : value;
	return assign(p, spec, text, FROM_FILE, err) || error_wrap(err, "%s", spec->name);
}

// Text that was copied from a web page has them. In place.
static char *replace_no_break_spaces(char *line)
{
	char *to = line;
	for (const char *from = line; *from;) {
		bool found = text_starts_with(from, "\u00a0");
		*to++ = found ? ' ' : *from;
		from += found ? strlen("\u00a0") : 1;
	}
	*to = 0;
	return line;
}

static bool read_file(struct parse *p, struct error *err)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read_text(p->config_path, OPTIONS_MAX_CONFIG_BYTES, &text, err))
		return error_wrap(err, "--config");
	if (strlen(buf_text(&text)) != text.size)
		return error_set(err, EINVAL, "%s is not a text file", p->config_path);
	unsigned number = 1;
	for (char *rest = buf_text(&text), *line; (line = strsep(&rest, "\n")); number++)
		if (!read_line(p, text_trim(replace_no_break_spaces(line)), err))
			return error_wrap(err, "%s:%u", p->config_path, number);
	return true;
}

bool options_parse(struct options *options, int argc, char **argv, int *status)
{
	file_reserve_standard_fds();
	*status = EXIT_SUCCESS;
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
		if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
			options_print_help(options, stdout);
			return false;
		}
		if (strcmp(argv[i], "--version") == 0) {
			printf("%s %s\n", program_invocation_short_name, PERFSNAP_VERSION);
			return false;
		}
	}
	struct error err;
	struct parse p = { options, .config = { "config", OPTION_TEXT, &p.config_path, "FILE" } };
	bool ok = read_flags(&p, argc, argv, &err) &&
		  (!options->daemon ||
		   (read_variables(&p, &err) && (!p.config_path || read_file(&p, &err))));
	map_deinit(&p.set_by);
	if (!ok) {
		log_error("%s (see --help)", err.text);
		*status = EXIT_USAGE;
	}
	return ok;
}

void options_start_logging(const struct options *options, enum log_format format,
			   enum log_level least)
{
	log_configure(format, least);
	vec_each(name, &options->ignored_variables)
		log_warning("ignoring the unknown variable %s", *name);
	vec_each(name, &options->replaced_lists)
		log_warning("ignoring some values of --%s: flags replace the variable's, and that "
			    "the file's. Give them all in one place",
			    *name);
}

void options_deinit(struct options *options)
{
	for (size_t i = 0; i < ARRAY_SIZE(options->tables); i++)
		for (const struct option_spec *spec = options->tables[i]; spec && spec->name;
		     spec++)
			if (spec->type == OPTION_LIST)
				vec_free((text_list *)spec->value);
	vec_free(&options->operands);
	vec_free(&options->ignored_variables);
	vec_free(&options->replaced_lists);
	arena_deinit(&options->texts);
}
