#include "tools/collector/pyroscope/proto_json.h"

#include <ctype.h>
#include <errno.h>
#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <jansson.h>

#include "base/text.h"
#include "base/units.h"
#include "tools/collector/json.h"

// Our schemas have no message that holds itself, so the recursion is a few levels deep.
// NOLINTBEGIN(misc-no-recursion)

static size_t item_size(const ProtobufCFieldDescriptor *field)
{
	return field->type == PROTOBUF_C_TYPE_BYTES   ? sizeof(ProtobufCBinaryData)
	       : field->type == PROTOBUF_C_TYPE_INT32 ? sizeof(int32_t)
	       : field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE
		       ? sizeof(void *)
		       : sizeof(int64_t);
}

// A member may be spelled labelSelector or label_selector.
static bool same_name(const char *key, const char *name)
{
	for (;; key++, name++) {
		key += *key == '_';
		if (tolower((unsigned char)*key) != tolower((unsigned char)*name))
			return false;
		if (!*key)
			return true;
	}
}

static const ProtobufCFieldDescriptor *field_named(const ProtobufCMessageDescriptor *type,
						   const char *key)
{
	key = same_name(key, "rawProfile") ? "profile" : key; // As push.proto calls it.
	for (unsigned i = 0; i < type->n_fields; i++)
		if (same_name(key, type->fields[i].name))
			return &type->fields[i];
	return NULL;
}

static bool read_bytes(struct arena *arena, const char *text, ProtobufCBinaryData *out)
{
	gnutls_datum_t coded = { (uint8_t *)text, (unsigned)strlen(text) }, plain;
	if (!coded.size)
		return true;
	if (gnutls_base64_decode2(&coded, &plain) < 0)
		return false;
	*out = (ProtobufCBinaryData){ plain.size, arena_copy(arena, plain.data, plain.size) };
	gnutls_free(plain.data);
	return true;
}

// Only the values that mean "as usual" have to be told from the rest.
static int32_t enum_number(const char *name)
{
	return text_ends_with(name, "_UNSPECIFIED") || text_ends_with(name, "_FLAMEGRAPH") ||
			       text_ends_with(name, "_SUM")
		       ? 0
		       : -1;
}

static void *read_message(struct arena *arena, const ProtobufCMessageDescriptor *type,
			  json_t *object, struct error *err);

static bool read_item(struct arena *arena, const ProtobufCFieldDescriptor *field, json_t *value,
		      void *out, struct error *err)
{
	const char *text = json_string_value(value);
	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		return (*(void **)out = read_message(arena, field->descriptor, value, err));
	case PROTOBUF_C_TYPE_STRING:
		if (text)
			*(char **)out = arena_copy(arena, text, strlen(text));
		return text || error_set(err, EINVAL, "it is not a string");
	case PROTOBUF_C_TYPE_BYTES:
		return (text && read_bytes(arena, text, out)) ||
		       error_set(err, EINVAL, "it is not base64");
	case PROTOBUF_C_TYPE_INT32:
		*(int32_t *)out = text ? enum_number(text) : (int32_t)json_integer_value(value);
		return true;
	case PROTOBUF_C_TYPE_DOUBLE:
		*(double *)out = json_number_value(value);
		return json_is_number(value) || units_parse_real(text ? text : "", out, err);
	default:
		*(int64_t *)out = json_integer_value(value);
		return json_is_integer(value) || units_parse_integer(text ? text : "", out, err);
	}
}

static bool read_field(struct arena *arena, const ProtobufCFieldDescriptor *field, json_t *value,
		       char *message, struct error *err)
{
	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return read_item(arena, field, value, message + field->offset, err);
	if (!json_is_array(value))
		return error_set(err, EINVAL, "it is not an array");
	size_t count = json_array_size(value), size = item_size(field);
	char *items = memset(arena_alloc(arena, count * size), 0, count * size);
	*(void **)(message + field->offset) = items;
	*(size_t *)(message + field->quantifier_offset) = count;
	for (size_t i = 0; i < count; i++)
		if (!read_item(arena, field, json_array_get(value, i), items + i * size, err))
			return false;
	return true;
}

static void *read_message(struct arena *arena, const ProtobufCMessageDescriptor *type,
			  json_t *object, struct error *err)
{
	if (!json_is_object(object)) {
		error_format(err, EINVAL, "it is not an object");
		return NULL;
	}
	void *message = message_create(arena, type);
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		const char *key = json_object_iter_key(at);
		json_t *value = json_object_iter_value(at);
		const ProtobufCFieldDescriptor *field = field_named(type, key);
		if (field && !json_is_null(value) &&
		    !read_field(arena, field, value, message, err)) {
			error_prefix(err, "%.64s", key);
			err->code = EINVAL;
			return NULL;
		}
	}
	return message;
}

void *proto_json_read(struct message_store *store, const ProtobufCMessageDescriptor *type,
		      const struct buf *text, struct error *err)
{
	if (text->size > PROTO_JSON_MAX_BYTES) {
		error_format(err, EFBIG, "JSON has a limit of %s; send application/proto",
			     units_size(PROTO_JSON_MAX_BYTES).text);
		return NULL;
	}
	json_error_t problem = { 0 };
	json_auto_t *root = text->size ? json_loadb((char *)text->data, text->size, 0, &problem)
				       : json_object();
	if (root)
		return read_message(&store->arena, type, root, err);
	error_format(err, EINVAL, "the body is not JSON: line %d: %s", problem.line, problem.text);
	return NULL;
}

static void write_item(const ProtobufCFieldDescriptor *field, const void *item, struct buf *out)
{
	if (field->type == PROTOBUF_C_TYPE_MESSAGE)
		proto_json_write(*(const ProtobufCMessage *const *)item, out);
	else if (field->type == PROTOBUF_C_TYPE_STRING)
		text_append_json(out, *(const char *const *)item);
	else if (field->type == PROTOBUF_C_TYPE_DOUBLE)
		json_double(out, *(const double *)item);
	else
		buf_printf(out, "\"%" PRId64 "\"", *(const int64_t *)item);
}

void proto_json_write(const ProtobufCMessage *message, struct buf *out)
{
	const char *base = (const char *)message;
	buf_puts(out, "{");
	for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		const char *member = base + field->offset;
		bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
		if (!repeated && field->type == PROTOBUF_C_TYPE_MESSAGE && !*(void *const *)member)
			continue;
		json_next(out);
		buf_printf(out, "\"%s\":", field->name);
		if (!repeated) {
			write_item(field, member, out);
			continue;
		}
		buf_puts(out, "[");
		for (size_t j = 0; j < *(const size_t *)(base + field->quantifier_offset); j++) {
			json_next(out);
			write_item(field, *(char *const *)member + j * item_size(field), out);
		}
		buf_puts(out, "]");
	}
	buf_puts(out, "}");
}
// NOLINTEND(misc-no-recursion)
