#include "agent/labels/sieve.h"

#include <errno.h>
#include <string.h>

void sieve_deinit(struct sieve *s)
{
	buf_deinit(&s->whole.bytes);
	buf_deinit(&s->item.bytes);
}

static bool is_among(const char *key, const char *const *keys)
{
	for (; keys && *keys; keys++)
		if (strcmp(*keys, key) == 0)
			return true;
	return false;
}

static bool wants_key(struct sieve *s)
{
	if (s->key_size > SIEVE_MAX_KEY)
		return false;
	s->key[s->key_size] = 0;
	return is_among(s->key, s->keys) || is_among(s->key, s->more_keys);
}

static void put(struct sieve *s, uint8_t byte)
{
	if (s->skip_depth || (s->among_items && s->depth == s->item_depth))
		return;
	struct sieve_text *text = s->among_items ? &s->item : &s->whole;
	text->too_large |= text->bytes.size >= SIEVE_MAX_BYTES;
	if (!text->too_large)
		buf_append(&text->bytes, &byte, 1);
}

static bool give(struct sieve *s, struct sieve_text *text, struct error *err)
{
	json_error_t flaw;
	bool too_large = text->too_large;
	json_t *value = too_large ? NULL
				  : json_loadb(buf_text(&text->bytes), text->bytes.size,
					       JSON_ALLOW_NUL, &flaw);
	text->bytes.size = 0;
	text->too_large = false;
	bool ok = value || too_large ? s->take(s->context, value, text == &s->whole, err)
				     : error_set(err, EBADMSG, "it is not JSON: %s", flaw.text);
	json_decref(value);
	return ok;
}

static void take_in_string(struct sieve *s, uint8_t byte)
{
	put(s, byte);
	s->in_string = s->escaped || byte != '"';
	s->escaped = !s->escaped && byte == '\\';
	if (s->in_string && s->key_size <= SIEVE_MAX_KEY)
		s->key[s->key_size++] = (char)byte;
}

static bool take_closing(struct sieve *s, uint8_t byte, struct error *err)
{
	if (s->depth == s->item_depth)
		s->among_items = false;
	put(s, byte);
	if (!--s->depth)
		return give(s, &s->whole, err);
	return !s->among_items || s->depth != s->item_depth || give(s, &s->item, err);
}

static bool take_between_strings(struct sieve *s, uint8_t byte, struct error *err)
{
	if (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t')
		return true;
	bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';
	if (!s->depth && !opens)
		return error_set(err, EBADMSG, "it is not JSON");
	if (s->depth == s->skip_depth && (closes || byte == ','))
		s->skip_depth = 0;
	if (closes)
		return take_closing(s, byte, err);
	s->depth += opens;
	put(s, byte);
	if (byte == '[' && s->depth == s->item_depth && !s->skip_depth) {
		s->among_items = true;
	} else if (byte == '"') {
		s->in_string = true;
		s->key_size = 0;
	} else if (byte == ':' && !s->skip_depth && !wants_key(s)) {
		put(s, '0');
		s->skip_depth = s->depth;
	}
	return true;
}

bool sieve_feed(struct sieve *s, const uint8_t *data, size_t size, struct error *err)
{
	for (size_t i = 0; i < size; i++)
		if (s->in_string)
			take_in_string(s, data[i]);
		else if (!take_between_strings(s, data[i], err))
			return false;
	return true;
}
