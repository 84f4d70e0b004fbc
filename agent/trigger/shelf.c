#include "agent/trigger/shelf.h"

#include <pthread.h>

#include "agent/export/output.h"
#include "base/log.h"

struct shelf {
	char *path;
	uint64_t cap;
	pthread_mutex_t lock;
	struct output_dir *folder; // Or NULL.
};

struct shelf *shelf_create(const char *state_dir, uint64_t cap)
{
	struct shelf *shelf = mem_zeroed(1, sizeof(*shelf));
	shelf->path = mem_printf("%s/" SHELF_FOLDER, state_dir);
	shelf->cap = cap;
	pthread_mutex_init(&shelf->lock, NULL);
	return shelf;
}

void shelf_destroy(struct shelf *shelf)
{
	if (!shelf)
		return;
	output_dir_destroy(shelf->folder);
	pthread_mutex_destroy(&shelf->lock);
	free(shelf->path);
	free(shelf);
}

void shelf_store(struct shelf *shelf, struct profile *profile)
{
	struct error err = { .text = "it could not be written" };
	struct encoding encoding = { profile };
	pthread_mutex_lock(&shelf->lock);
	if (!shelf->folder)
		shelf->folder = output_dir_create(shelf->path, shelf->cap, &err);
	if (shelf->folder)
		output_dir_store(shelf->folder, &encoding);
	bool stored = encoding.encode && !output_dir_tally(shelf->folder).failing;
	pthread_mutex_unlock(&shelf->lock);
	buf_deinit(&encoding.bytes);

	const char *name = profile_text(profile, profile->name);
	SCOPED(buf_deinit) struct buf file = { 0 };
	output_append_name(&file, profile);
	if (stored)
		log_info("the snapshot \"%s\" is in %s/%s", name, shelf->path, buf_text(&file));
	else
		log_warning("the snapshot \"%s\" is not kept: %s", name, err.text);
}
