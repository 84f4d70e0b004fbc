#include "profile/otlp_labels.h"

#include "base/text.h"
#include "base/units.h"
#include "profile/message.h"

#define CREATE(arena, type) message_create(arena, &otlp_common__##type##__descriptor)
#define POD_LABEL "label_"
#define SPARE_ROOM 4 // An image makes two more, and the caller may add two.

struct renaming {
	const char *ours, *conventional;
};

static const struct renaming label_names[] = {
	{ "host", "host.name" },
	{ "service", "service.name" },
	{ "process", "process.executable.name" },
	{ "cgroup", "process.linux.cgroup" },
	{ "container_id", "container.id" },
	{ "namespace", "k8s.namespace.name" },
	{ "pod", "k8s.pod.name" },
	{ "pod_uid", "k8s.pod.uid" },
	{ "node", "k8s.node.name" },
	{ NULL },
};

static const struct renaming workload_names[] = {
	{ "Deployment", "k8s.deployment.name" },
	{ "StatefulSet", "k8s.statefulset.name" },
	{ "DaemonSet", "k8s.daemonset.name" },
	{ "ReplicaSet", "k8s.replicaset.name" },
	{ "ReplicationController", "k8s.replicationcontroller.name" },
	{ "Job", "k8s.job.name" },
	{ "CronJob", "k8s.cronjob.name" },
	{ NULL },
};

static const char *look_up(const struct renaming *table, const char *ours)
{
	while (table->ours && (!ours || strcmp(table->ours, ours) != 0))
		table++;
	return table->conventional;
}

OtlpCommon__Value *otlp_text(struct arena *arena, const char *text)
{
	OtlpCommon__Value *value = CREATE(arena, value);
	value->kind_case = OTLP_COMMON__VALUE__KIND_TEXT;
	value->text = (char *)text;
	return value;
}

OtlpCommon__Value *otlp_number(struct arena *arena, int64_t number)
{
	OtlpCommon__Value *value = CREATE(arena, value);
	value->kind_case = OTLP_COMMON__VALUE__KIND_NUMBER;
	value->number = number;
	return value;
}

static OtlpCommon__Value *list_of_one(struct arena *arena, const char *text)
{
	OtlpCommon__Value *value = CREATE(arena, value);
	value->kind_case = OTLP_COMMON__VALUE__KIND_LIST;
	value->list = CREATE(arena, list);
	message_reserve(arena, value->list, values, 1);
	message_add(value->list, values, otlp_text(arena, text));
	return value;
}

void otlp_attributes_add(struct otlp_attributes *list, const char *key, OtlpCommon__Value *value)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i]->key, key) == 0)
			return;
	OtlpCommon__KeyValue *pair = CREATE(list->arena, key_value);
	pair->key = (char *)key;
	pair->value = value;
	list->items[list->count++] = pair;
}

static const char *join(struct arena *arena, const char *start, const char *rest)
{
	SCOPED(mem_release) char *text = mem_printf("%s%s", start, rest);
	return arena_copy(arena, text, strlen(text));
}

// [registry[:port]/]name[:tag][@digest]
static void add_image(struct otlp_attributes *list, const char *image)
{
	struct arena *arena = list->arena;
	const char *digest = strchrnul(image, '@');
	char *name = arena_copy(arena, image, (size_t)(digest - image));
	char *tag = strrchr(name, ':');
	if (tag && !strchr(tag, '/') && !text_starts_with(name, "sha256:")) {
		*tag = 0;
		otlp_attributes_add(list, "container.image.tags", list_of_one(arena, tag + 1));
	}
	otlp_attributes_add(list, "container.image.name", otlp_text(arena, name));
	if (*digest)
		otlp_attributes_add(list, "container.image.repo_digests",
				    list_of_one(arena, join(arena, name, digest)));
}

// NULL for a label that another's name tells of.
static const char *conventional_name(struct arena *arena, const struct profile *profile,
				     uint32_t set, const char *key)
{
	const char *workload =
		look_up(workload_names, profile_label_value(profile, set, "workload_kind"));
	bool in_pod = profile_label_value(profile, set, "pod") ||
		      profile_label_value(profile, set, "namespace");
	const char *name = look_up(label_names, key);
	if (strcmp(key, "workload_kind") == 0 && workload &&
	    profile_label_value(profile, set, "workload"))
		return NULL;
	if (strcmp(key, "workload") == 0)
		name = workload;
	else if (strcmp(key, "container") == 0)
		name = in_pod ? "k8s.container.name" : "container.name";
	else if (in_pod && text_starts_with(key, POD_LABEL))
		name = join(arena, "k8s.pod.label.", key + strlen(POD_LABEL));
	return name && !profile_label_value(profile, set, name) ? name : key;
}

struct otlp_attributes otlp_attributes_of(struct arena *arena, const struct profile *profile,
					  uint32_t set)
{
	size_t count;
	const struct profile_label *labels = profile_labels(profile, set, &count);
	struct otlp_attributes list = { arena,
					arena_alloc(arena, (count + SPARE_ROOM) * sizeof(void *)) };
	for (size_t i = 0; i < count; i++) {
		const char *key = profile_text(profile, labels[i].key);
		const char *value = profile_text(profile, labels[i].value);
		const char *name = conventional_name(arena, profile, set, key);
		int64_t pid;
		if (strcmp(key, "image") == 0)
			add_image(&list, value);
		else if (strcmp(key, "pid") == 0 &&
			 units_parse_integer(value, &pid, &(struct error){ 0 }))
			otlp_attributes_add(&list, "process.pid", otlp_number(arena, pid));
		else if (name)
			otlp_attributes_add(&list, name, otlp_text(arena, value));
	}
	return list;
}

OtlpCommon__Resource *otlp_resource(const struct otlp_attributes *list)
{
	OtlpCommon__Resource *resource = CREATE(list->arena, resource);
	resource->attributes = list->items;
	resource->n_attributes = list->count;
	return resource;
}

OtlpCommon__Scope *otlp_scope(struct arena *arena)
{
	OtlpCommon__Scope *scope = CREATE(arena, scope);
	scope->name = "perfsnap";
	scope->version = PERFSNAP_VERSION;
	return scope;
}
