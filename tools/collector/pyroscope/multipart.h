// Bodies of the type multipart/form-data.
#pragma once

#include "base/buf.h"

struct multipart_part {
	const uint8_t *data; // Within the body. NULL if there is no such part.
	size_t size;
};

bool multipart_recognize(const char *content_type); // Accepts NULL.

// Finds the first part of a name. Fails with EINVAL if the body is malformed before its end.
bool multipart_find(const char *content_type, const struct buf *body, const char *name,
		    struct multipart_part *part, struct error *err);
