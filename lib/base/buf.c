#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/vec.h"

void buf_deinit(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

uint8_t *buf_reserve(struct buf *buf, size_t more)
{
	buf->data = vec_room(buf->data, &buf->capacity, buf->size + more, 1);
	return buf->data + buf->size;
}

void buf_append(struct buf *buf, const void *data, size_t size)
{
	if (size)
		memcpy(buf_reserve(buf, size), data, size);
	buf->size += size;
}

void buf_puts(struct buf *buf, const char *text)
{
	buf_append(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *fmt, ...)
{
	for (size_t room = 128;;) {
		va_list args;
		va_start(args, fmt);
		int length = vsnprintf((char *)buf_reserve(buf, room), room, fmt, args);
		va_end(args);
		if (length < 0)
			return;
		if ((size_t)length < room) {
			buf->size += (size_t)length;
			return;
		}
		room = (size_t)length + 1;
	}
}

char *buf_text(struct buf *buf)
{
	*buf_reserve(buf, 1) = 0;
	return (char *)buf->data;
}
