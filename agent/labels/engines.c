#include "agent/labels/engines.h"

#include <fcntl.h>
#include <string.h>

#include "agent/labels/sieve.h"

struct search {
	const level_list *wanted;
	const char *id; // That Docker is being asked about.
	struct catalog *catalog;
	size_t found;
};

static void enter(struct search *search, const char *id, const char *name, const char *image)
{
	if (!name || !*name)
		return;
	struct report report = { id,
				 .values.of = { [LABEL_CONTAINER] = name, [LABEL_IMAGE] = image } };
	catalog_put(search->catalog, SOURCE_ENGINE, &report);
	search->found++;
}

static bool take_docker(void *context, const json_t *value, __attribute__((unused)) bool whole,
			__attribute__((unused)) struct error *err)
{
	struct search *search = context;
	const char *name = sieve_string(value, "Name");
	enter(search, search->id, name ? name + (*name == '/') : NULL,
	      sieve_string(json_object_get(value, "Config"), "Image"));
	return true;
}

static bool take_podman(void *context, const json_t *value, __attribute__((unused)) bool whole,
			__attribute__((unused)) struct error *err)
{
	struct search *search = context;
	const char *id = sieve_string(value, "id"), *text = sieve_string(value, "metadata");
	vec_each(level, search->wanted) {
		if (!id || strcmp(id, level->container_id) != 0)
			continue;
		json_t *metadata = text ? json_loads(text, 0, NULL) : NULL;
		enter(search, id,
		      json_string_value(json_array_get(json_object_get(value, "names"), 0)),
		      sieve_string(metadata, "image-name"));
		json_decref(metadata);
	}
	return true;
}

static void read_through(const char *path, struct sieve form)
{
	SCOPED(sieve_deinit) struct sieve sieve = form;
	SCOPED(fd_release) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	uint8_t piece[16 * KIB];
	for (size_t total = 0; fd >= 0 && total < ENGINES_MAX_FILE;) {
		ssize_t size = read(fd, piece, sizeof(piece));
		if (size <= 0 || !sieve_feed(&sieve, piece, (size_t)size, &(struct error){ 0 }))
			break;
		total += (size_t)size;
	}
	explicit_bzero(piece, sizeof(piece)); // Docker's file has the container's environment.
}

void engines_look_up(const char *host_root, const level_list *wanted, struct catalog *catalog)
{
	static const char *const docker_keys[] = { "Name", "Config", "Image", NULL };
	static const char *const podman_keys[] = { "id", "names", "metadata", NULL };
	static const char *const podman_files[] = { "containers", "volatile-containers" };
	struct search search = { wanted, .catalog = catalog };
	vec_each(level, wanted) {
		search.id = level->container_id;
		SCOPED(mem_release)
		char *path = mem_printf("%s/var/lib/docker/containers/%s/config.v2.json", host_root,
					search.id);
		read_through(path, (struct sieve){ docker_keys, NULL, 0, take_docker, &search });
	}
	for (size_t i = 0; i < ARRAY_SIZE(podman_files) && search.found < wanted->count; i++) {
		SCOPED(mem_release)
		char *path = mem_printf("%s/var/lib/containers/storage/overlay-containers/%s.json",
					host_root, podman_files[i]);
		read_through(path, (struct sieve){ podman_keys, NULL, 1, take_podman, &search });
	}
}
