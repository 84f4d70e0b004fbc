#include "agent/labels/denials.h"

#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

#define FILE_NAME "opted-out-pods"
#define FIRST_LINE "perfsnap opted-out-pods 1\n"

void denials_deinit(struct denials *denials)
{
	buf_deinit(&denials->saved);
}

void denials_load(struct denials *denials, struct catalog *catalog)
{
	struct error err;
	if (!file_read(denials->dir, FILE_NAME, MIB, &denials->saved, &err)) {
		if (err.code == ENOENT)
			buf_puts(&denials->saved, FIRST_LINE);
		else
			log_warning("read which pods had opted out: %s", err.text);
		return;
	}
	SCOPED(mem_release) char *text = mem_string(buf_text(&denials->saved));
	if (!text_starts_with(text, FIRST_LINE)) {
		log_warning("the state folder's " FILE_NAME " is damaged, or of a later version");
		return;
	}
	for (char *rest = text + strlen(FIRST_LINE), *uid; (uid = strsep(&rest, "\n"));)
		if (*uid)
			catalog_put(catalog, SOURCE_API,
				    &(struct report){ uid, .consent = CONSENT_DENIED });
}

void denials_save(struct denials *denials, struct catalog *catalog)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	buf_puts(&text, FIRST_LINE);
	catalog_list_denials(catalog, &text);
	if (strcmp(buf_text(&text), buf_text(&denials->saved)) == 0)
		return;
	struct error err;
	if (!file_publish(denials->dir, FILE_NAME, text.data, text.size, 0600, false, &err)) {
		log_every(HOUR, LOG_LEVEL_WARNING, "save which pods have opted out: %s", err.text);
		return;
	}
	denials->saved.size = 0;
	buf_append(&denials->saved, text.data, text.size);
}
