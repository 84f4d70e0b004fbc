#include "agent/labels/pod_object.h"

#include <strings.h>
#include <time.h>

#include "agent/labels/sieve.h"
#include "base/text.h"

#define PROFILE_ANNOTATION "perfsnap/profile"
#define SERVICE_ANNOTATION "perfsnap/service"
#define MIRROR_ANNOTATION "kubernetes.io/config.mirror"
#define NAME_LABEL "app.kubernetes.io/name"
#define DEPLOYMENT_HASH "pod-template-hash"
#define ROLLOUT_HASH "rollouts-pod-template-hash"
#define STATIC_UID_DIGITS 32
#define MINUTES_IN_DAY (24 * 60)

// clang-format off
const char *const pod_object_keys[] = {
	"kind", "items", "type", "object", "code", "message", "resourceVersion", "continue",
	"metadata", "name", "namespace", "uid", "creationTimestamp", "ownerReferences", "controller",
	"labels", NAME_LABEL, "app", DEPLOYMENT_HASH, ROLLOUT_HASH,
	"annotations", PROFILE_ANNOTATION, SERVICE_ANNOTATION, MIRROR_ANNOTATION,
	"spec", "containers", "initContainers", "ephemeralContainers", "image",
	"status", "phase", "containerStatuses", "initContainerStatuses",
	"ephemeralContainerStatuses", "containerID", "lastState", "terminated", NULL
};
// clang-format on

static bool equals(const char *text, const char *other)
{
	return text && strcmp(text, other) == 0;
}

static const json_t *controller_of(const json_t *metadata)
{
	const json_t *owners = json_object_get(metadata, "ownerReferences");
	for (size_t i = 0; i < json_array_size(owners); i++)
		if (json_is_true(json_object_get(json_array_get(owners, i), "controller")))
			return json_array_get(owners, i);
	return NULL;
}

// Takes "-SUFFIX" off the name, if it ends so.
static bool cut_suffix(char *name, const char *suffix)
{
	if (!suffix || strlen(name) <= strlen(suffix) + 1 || !text_ends_with(name, suffix))
		return false;
	char *dash = name + strlen(name) - strlen(suffix) - 1;
	if (*dash != '-')
		return false;
	*dash = 0;
	return true;
}

// A CronJob names each Job for the minute that it was due. A date such as 20260102 is not that.
static bool cut_schedule(char *name, const char *created)
{
	char *dash = strrchr(name, '-');
	struct tm parts = { 0 };
	if (!dash || dash == name || dash[1 + strspn(dash + 1, "0123456789")] || !created ||
	    !strptime(created, "%Y-%m-%dT%H:%M:%S", &parts))
		return false;
	long long due = strtoll(dash + 1, NULL, 10), minute = timegm(&parts) / 60;
	if (due < minute - 30 * MINUTES_IN_DAY || due > minute + MINUTES_IN_DAY)
		return false;
	*dash = 0;
	return true;
}

// Returns the kind.
static const char *name_workload(const json_t *metadata, char name[CATALOG_MAX_TEXT])
{
	const json_t *owner = controller_of(metadata),
		     *labels = json_object_get(metadata, "labels");
	const char *kind = sieve_string(owner, "kind"), *owner_name = sieve_string(owner, "name");
	if (!kind || !owner_name || equals(kind, "Node")) {
		text_copy(name, CATALOG_MAX_TEXT, sieve_string(metadata, "name"));
		cut_suffix(name, owner_name);
		return "Pod";
	}
	text_copy(name, CATALOG_MAX_TEXT, owner_name);
	if (equals(kind, "ReplicaSet") && cut_suffix(name, sieve_string(labels, DEPLOYMENT_HASH)))
		return "Deployment";
	if (equals(kind, "ReplicaSet") && cut_suffix(name, sieve_string(labels, ROLLOUT_HASH)))
		return "Rollout";
	if (equals(kind, "Job") && cut_schedule(name, sieve_string(metadata, "creationTimestamp")))
		return "CronJob";
	return kind;
}

// The kubelet knows a static pod by a hash. Only that form is taken from an annotation, so that no
// pod can claim another's UID.
static const char *uid_on_node(const json_t *metadata)
{
	const char *hash =
		sieve_string(json_object_get(metadata, "annotations"), MIRROR_ANNOTATION);
	bool is_mirror = hash && strlen(hash) == STATIC_UID_DIGITS &&
			 equals(sieve_string(controller_of(metadata), "kind"), "Node");
	return is_mirror ? hash : sieve_string(metadata, "uid");
}

static void add_run(struct report *report, const char *name, const json_t *holder)
{
	const char *address = sieve_string(holder, "containerID"); // "containerd://ID"
	const char *slash = address ? strrchr(address, '/') : NULL;
	if (slash)
		vec_push(&report->containers, (struct container_report){ name, .id = slash + 1 });
}

// A status may give another tag of the image, or only its digest, so the spec's is taken.
static void add_containers(struct report *report, const json_t *list, bool of_spec)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		const char *name = sieve_string(item, "name");
		if (name && of_spec) {
			vec_push(&report->containers,
				 (struct container_report){ name, sieve_string(item, "image") });
		} else if (name) {
			add_run(report, name,
				json_object_get(json_object_get(item, "lastState"), "terminated"));
			add_run(report, name, item);
		}
	}
}

// A misspelt value is taken as a wish not to be profiled.
static enum consent consent_of(const json_t *annotations)
{
	const char *value = json_string_value(json_object_get(annotations, PROFILE_ANNOTATION));
	return !value				? CONSENT_UNSAID
	       : strcasecmp(value, "true") == 0 ? CONSENT_GIVEN
						: CONSENT_DENIED;
}

void pod_object_enter(const json_t *pod, bool deleted, const char *const *chosen,
		      struct catalog *catalog)
{
	const json_t *metadata = json_object_get(pod, "metadata");
	const json_t *labels = json_object_get(metadata, "labels");
	const json_t *annotations = json_object_get(metadata, "annotations");
	const json_t *spec = json_object_get(pod, "spec"), *status = json_object_get(pod, "status");
	const char *phase = sieve_string(status, "phase");
	struct report report = { uid_on_node(metadata), .consent = consent_of(annotations),
				 .ended = deleted || equals(phase, "Succeeded") ||
					  equals(phase, "Failed") };
	const char **values = report.values.of;
	values[LABEL_POD_UID] = report.key;
	values[LABEL_POD] = sieve_string(metadata, "name");
	values[LABEL_NAMESPACE] = sieve_string(metadata, "namespace");
	if (!report.key || !values[LABEL_POD])
		return;

	char workload[CATALOG_MAX_TEXT];
	values[LABEL_WORKLOAD_KIND] = name_workload(metadata, workload);
	values[LABEL_WORKLOAD] = workload;
	const char *services[] = { sieve_string(annotations, SERVICE_ANNOTATION),
				   sieve_string(labels, NAME_LABEL), sieve_string(labels, "app"),
				   workload };
	for (size_t i = 0; !values[LABEL_SERVICE]; i++)
		values[LABEL_SERVICE] = services[i];
	for (size_t i = 0; chosen[i]; i++)
		values[LABEL_CHOSEN + i] = sieve_string(labels, chosen[i]);

	static const char *const lists[][2] = { { "initContainers", "initContainerStatuses" },
						{ "ephemeralContainers",
						  "ephemeralContainerStatuses" },
						{ "containers", "containerStatuses" } };
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		add_containers(&report, json_object_get(spec, lists[i][0]), true);
		add_containers(&report, json_object_get(status, lists[i][1]), false);
	}
	catalog_put(catalog, SOURCE_API, &report);
	vec_free(&report.containers);
}
