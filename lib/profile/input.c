#include "profile/input.h"

#include <errno.h>

#include "base/text.h"
#include "profile/gzip.h"
#include "profile/readers.h"
#include "profile/snapshot.h"

#define KNOWN_FORMATS "not perf.data, a snapshot, pprof or folded text"

static bool looks_like_utf16(const uint8_t *data, size_t size)
{
	bool marked = size >= 2 && data[0] + data[1] == 0xff + 0xfe;
	return marked ||
	       (size >= 4 && !data[0] == !data[2] && !data[1] == !data[3] && !data[0] != !data[1]);
}

// `cut` says that the end is missing, so that a last line without its newline cannot be trusted.
static bool read_text(const uint8_t *data, size_t size, bool cut, size_t memory,
		      struct profile *profile, struct error *err)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	text_append_decoded(&text, data, size);
	size_t length = strlen(buf_text(&text));
	bool has_nul = length < text.size;
	text.size = length;
	while ((cut || has_nul) && text.size && text.data[text.size - 1] != '\n')
		text.size--;
	bool ok = folded_read(buf_text(&text), memory, profile, err);
	if ((cut || has_nul) && !profile->samples.count)
		return error_set(err, ENOMSG, KNOWN_FORMATS);
	if (has_nul && ok)
		return error_set(err, EBADMSG, "offset %zu: the text turns into binary data",
				 length);
	return ok || (err->code == ENOMSG && error_wrap(err, KNOWN_FORMATS));
}

static bool read_plain(const uint8_t *data, size_t size, bool cut, size_t memory,
		       struct profile **profile, const char **format, struct error *err)
{
	if (!size)
		return error_set(err, ENODATA, "it is empty");
	if (snapshot_recognize(data, size)) {
		*format = "snapshot";
		*profile = snapshot_decode(data, size, memory, err);
		return *profile;
	}
	if (size >= 16 && memcmp(data, "PERFILE2", 8) == 0 && !data[15])
		return error_set(err, ENOTSUP,
				 "perf.data is read only by `perfsnap convert` and `perfsnap "
				 "info`, and not in gzip");

	// Every pprof holds a zero byte: the length of its first string.
	SCOPED(profile_release) struct profile *result = profile_create();
	result->kind = PROFILE_MERGED;
	bool ok = false, as_text = true;
	if (memchr(data, 0, size)) {
		*format = "pprof";
		ok = !cut && pprof_read(data, size, memory, result, err);
		as_text = !ok && (cut || err->code == ENOMSG);
	}
	if (as_text) {
		*format = "folded";
		ok = read_text(data, size, cut, memory, result, err);
	}
	// Most writers start a pprof with its columns or its time.
	if (!ok && err->code == ENOMSG && size > 2 && !looks_like_utf16(data, size) &&
	    ((data[0] == 0x0a && data[2] == 0x08) || (data[0] == 0x48 && data[1] >= 0x80)))
		error_format(err, EBADMSG, "the pprof is cut short or damaged before offset %zu",
			     size);
	if (ok || (as_text && err->code == EBADMSG && result->samples.count)) {
		*profile = result;
		result = NULL;
	}
	return ok;
}

bool input_decode(const uint8_t *data, size_t size, size_t memory, struct profile **profile,
		  const char **format, struct error *err)
{
	*profile = NULL;
	if (!gzip_recognize(data, size))
		return read_plain(data, size, false, memory, profile, format, err);
	SCOPED(buf_deinit) struct buf plain = { 0 };
	if (gzip_expand(data, size, memory / 4, &plain, err))
		return read_plain(plain.data, plain.size, false, memory, profile, format, err);
	if (err->code == EBADMSG)
		read_plain(plain.data, plain.size, true, memory, profile, format,
			   &(struct error){ 0 });
	return false;
}
