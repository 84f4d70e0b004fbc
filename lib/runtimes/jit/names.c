#include "runtimes/jit/names.h"

#include "base/text.h"

void jit_name_deinit(struct jit_name *name)
{
	buf_deinit(&name->name);
	buf_deinit(&name->file);
	buf_deinit(&name->signature);
	buf_deinit(&name->module);
}

static bool skip_prefix(char **text, const char *prefix)
{
	bool has = text_starts_with(*text, prefix);
	*text += has ? strlen(prefix) : 0;
	return has;
}

static void cut_suffix(char *text, const char *suffix)
{
	if (text_ends_with(text, suffix))
		text[strlen(text) - strlen(suffix)] = 0;
}

// Takes ":12" off the end. 0 if it is not there.
static uint32_t cut_number(char *text)
{
	char *colon = strrchr(text, ':');
	size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
	if (!digits || digits > 9 || colon[1 + digits])
		return 0;
	*colon = 0;
	return (uint32_t)strtoul(colon + 1, NULL, 10);
}

const char *jit_name_path(const char *address)
{
	return address + (text_starts_with(address, "file:///") ? strlen("file://") : 0);
}

// A function's name and its script's may both hold spaces. Returns the one between them, or NULL.
static char *find_script(char *text)
{
	static const char *const starts[] = { " /", " file:", " node:" };
	for (char *at = text; (at = strchr(at, ' ')); at++)
		for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
			if (text_starts_with(at, starts[i]))
				return at;
	return strrchr(text, ' ');
}

// "*get size /app/list.js:12:15", after the tag. Older versions give no column.
static void parse_javascript(char *text, struct jit_name *out)
{
	if (*text && strchr("~^+*", *text)) // The tier, and whether it is for one context.
		text += 1 + (text[1] == '\'');
	char *space = find_script(text);
	uint32_t last = space ? cut_number(space) : 0, first = last ? cut_number(space) : 0;
	out->start_line = first ? first : last;
	if (space && (last || space == text)) {
		*space = 0;
		buf_puts(&out->file, jit_name_path(space + 1));
	} else { // WebAssembly has its tier at the end.
		cut_suffix(text, "-liftoff");
		cut_suffix(text, "-turbofan");
	}
	const char *file = buf_text(&out->file), *slash = strrchr(file, '/');
	if (*text)
		buf_puts(&out->name, text);
	else if (*file && out->start_line)
		buf_printf(&out->name, "(anonymous %s:%u)", slash ? slash + 1 : file,
			   out->start_line);
	else
		buf_puts(&out->name, "(anonymous)");
}

static bool parse_v8(char *text, struct jit_name *out)
{
	static const char *const tags[] = { "JS:",     "Function:", "LazyCompile:",
					    "Script:", "Eval:",	    "InterpretedFunction:" };
	// As the symbols of an executable that has them.
	if (skip_prefix(&text, "Builtin:"))
		buf_printf(&out->name, "Builtins_%s", text);
	else if (skip_prefix(&text, "BytecodeHandler:"))
		buf_printf(&out->name, "Builtins_%sHandler", text);
	for (size_t i = 0; i < ARRAY_SIZE(tags) && !out->name.size; i++)
		if (skip_prefix(&text, tags[i]))
			parse_javascript(text, out);
	out->from_v8 = out->name.size;
	return out->from_v8;
}

// Appends a type's or a method's name, less its generic arguments and its parameters.
static void append_plain(struct buf *out, const char *text, const char *end)
{
	for (size_t depth = 0; text < end && (depth || *text != '('); text++) {
		depth += *text == '[';
		if (!depth)
			buf_append(out, text, 1);
		depth -= depth && *text == ']';
	}
}

// "instance void [Shop] Shop.Cart`1[System.Int32]::Add(!0)[OptimizedTier1]"
static bool parse_dotnet(char *text, struct jit_name *out)
{
	char *assembly = strstr(text, " ["), *type = assembly ? strstr(assembly, "] ") : NULL;
	char *method = type ? strstr(type, "::") : NULL;
	char *end = method ? strrchr(method, ')') : NULL;
	if (!end || (end[1] && end[1] != '['))
		return false;
	buf_append(&out->module, assembly + 2, (size_t)(type - assembly - 2));
	buf_append(&out->signature, text, (size_t)(end + 1 - text));
	append_plain(&out->name, type + 2, method);
	buf_puts(&out->name, ".");
	append_plain(&out->name, method + 2, end);
	return true;
}

// "py::Cart.add:/app/cart.py"
static bool parse_python(char *text, struct jit_name *out)
{
	char *colon = skip_prefix(&text, "py::") ? strchr(text, ':') : NULL;
	if (!colon || colon == text)
		return false;
	buf_append(&out->name, text, (size_t)(colon - text));
	buf_puts(&out->file, colon + 1);
	out->kind = FRAME_PYTHON;
	return true;
}

void jit_name_parse(const char *raw, size_t size, struct jit_name *out)
{
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, raw, MIN(size, JIT_MAX_NAME));
	char *text = text_trim(buf_text(&clean));
	out->kind = FRAME_JIT;
	// V8 gives the pattern, which may be made of data: of the very secrets that it is to mask.
	if (text_starts_with(text, "RegExp:") || text_starts_with(text, "RegExp.>"))
		buf_puts(&out->name, "RegExp");
	else if (!parse_v8(text, out) && !parse_python(text, out) && !parse_dotnet(text, out))
		buf_puts(&out->name, text);
}
