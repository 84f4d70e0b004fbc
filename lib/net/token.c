#include "net/token.h"

#include <errno.h>
#include <pthread.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

struct token {
	char *path;
	bool list;
	bool rereadable; // A pipe gives its contents only once.
	pthread_mutex_t lock; // For what follows.
	char *value;
	bool failing;
};

static char *unquote(char *text)
{
	size_t length = strlen(text);
	if (length < 2 || (text[0] != '"' && text[0] != '\'') || text[length - 1] != text[0])
		return text;
	text[length - 1] = 0;
	return text_trim(text + 1);
}

static bool check_token(const char *text, struct error *err)
{
	if (!*text)
		return error_set(err, EINVAL, "it is empty");
	if (strlen(text) > TOKEN_MAX_BYTES)
		return error_set(err, EFBIG, "a token has at most %zu bytes", TOKEN_MAX_BYTES);
	if (strchr(text, '\n'))
		return error_set(err, EINVAL, "it has more than one line");
	for (const uint8_t *at = (const uint8_t *)text; *at; at++)
		if (*at < ' ' || *at > '~')
			return error_set(err, EINVAL, "a token must be printable ASCII");
	return true;
}

char *token_parse(const uint8_t *data, size_t size, struct error *err)
{
	SCOPED(buf_deinit) struct buf decoded = { 0 };
	text_append_decoded(&decoded, data, size);
	if (strlen(buf_text(&decoded)) != decoded.size) {
		error_format(err, EINVAL, "it is not text");
		return NULL;
	}
	const char *text = unquote(text_trim(buf_text(&decoded)));
	return check_token(text, err) ? mem_string(text) : NULL;
}

char *token_parse_list(const uint8_t *data, size_t size, struct error *err)
{
	SCOPED(buf_deinit) struct buf decoded = { 0 }, list = { 0 };
	text_append_decoded(&decoded, data, size);
	bool ok = strlen(buf_text(&decoded)) == decoded.size ||
		  error_set(err, EINVAL, "it is not text");
	size_t count = 0, number = 1;
	for (char *rest = buf_text(&decoded), *line; ok && (line = strsep(&rest, "\n")); number++) {
		// Files that were joined with cat have a BOM at each seam.
		line = text_trim(line + (text_starts_with(line, TEXT_BOM) ? strlen(TEXT_BOM) : 0));
		if (!*line || *line == '#')
			continue;
		line = unquote(line);
		ok = check_token(line, err) || error_wrap(err, "line %zu", number);
		buf_printf(&list, "%s%s", count++ ? "\n" : "", line);
	}
	if (ok && count > TOKEN_MAX_LISTED)
		ok = error_set(err, EFBIG, "it has more than %d tokens", TOKEN_MAX_LISTED);
	if (ok && !count)
		ok = error_set(err, EINVAL, "%s",
			       memchr(data, '#', size)
				       ? "it has only comments; quote a token that starts with #"
				       : "it is empty");
	return ok ? mem_string(buf_text(&list)) : NULL;
}

static char *read_token(const char *path, bool list, struct error *err)
{
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	if (!file_read(AT_FDCWD, path, 4 * TOKEN_MAX_BYTES, &bytes, err))
		return NULL;
	char *value = (list ? token_parse_list : token_parse)((const uint8_t *)buf_text(&bytes),
							      bytes.size, err);
	if (!value)
		error_prefix(err, "no token in %s", path);
	return value;
}

static struct token *create(const char *path, bool list, struct error *err)
{
	char *value = read_token(path, list, err);
	if (!value)
		return NULL;
	struct stat status;
	struct token *token = mem_zeroed(1, sizeof(*token));
	token->path = mem_string(path);
	token->rereadable = stat(path, &status) != 0 || S_ISREG(status.st_mode);
	token->list = list;
	token->value = value;
	pthread_mutex_init(&token->lock, NULL);
	return token;
}

struct token *token_create(const char *path, struct error *err)
{
	return create(path, false, err);
}

struct token *token_create_list(const char *path, struct error *err)
{
	return create(path, true, err);
}

void token_destroy(struct token *token)
{
	if (!token)
		return;
	pthread_mutex_destroy(&token->lock);
	free(token->value);
	free(token->path);
	free(token);
}

static void refresh(struct token *token)
{
	struct error err;
	char *value = read_token(token->path, token->list, &err);
	if (!value && !token->failing)
		log_warning("%s; keeping the last token", err.text);
	token->failing = !value;
	if (!value)
		return;
	if (strcmp(value, token->value) != 0)
		log_info("the token in %s has changed", token->path);
	free(token->value);
	token->value = value;
}

char *token_copy(struct token *token)
{
	pthread_mutex_lock(&token->lock);
	if (token->rereadable)
		refresh(token);
	char *copy = mem_string(token->value);
	pthread_mutex_unlock(&token->lock);
	return copy;
}

bool token_equals(struct token *token, const char *offered)
{
	if (!offered)
		return false;
	SCOPED(mem_release) char *lines = token_copy(token);
	bool equal = false;
	for (char *rest = lines, *secret; (secret = strsep(&rest, "\n"));)
		equal |= token_same(secret, offered);
	return equal;
}

bool token_same(const char *secret, const char *offered)
{
	size_t length = strlen(secret), offered_length = strlen(offered);
	// Volatile, so that the compiler cannot stop at the first difference.
	volatile size_t difference = length ^ offered_length;
	for (size_t i = 0; i < offered_length; i++)
		difference |= (uint8_t)(offered[i] ^ secret[i % length]);
	return difference == 0;
}
