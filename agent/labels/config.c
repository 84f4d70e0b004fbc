#include "agent/labels/config.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>

#include "agent/pipeline/filter.h"
#include "base/text.h"
#include "net/url.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define MAX_NODE_BYTES 253
#define MAX_KEY_BYTES (253 + 1 + 63) // A prefix, a slash and a name.
#define MAX_VARIABLE_BYTES 64

static const char *const own_keys[LABEL_CHOSEN] = {
	[LABEL_NAMESPACE] = "namespace",       [LABEL_POD] = "pod",
	[LABEL_POD_UID] = "pod_uid",	       [LABEL_CONTAINER] = "container",
	[LABEL_CONTAINER_ID] = "container_id", [LABEL_IMAGE] = "image",
	[LABEL_WORKLOAD] = "workload",	       [LABEL_WORKLOAD_KIND] = "workload_kind",
	[LABEL_SERVICE] = "service",	       [LABEL_UNIT] = "unit",
	[LABEL_SLURM_JOB] = "slurm_job",       [LABEL_RANK] = "rank",
};

// Slurm's comes last, as it only numbers the node where another launcher runs beneath it.
static const char *const usual_rank_variables[] = { "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
						    "PMI_RANK", "SLURM_PROCID" };

struct labels_config *labels_config_create(void)
{
	static const char *const policies[] = { "opt-out", "opt-in", "all", NULL };
	static const char *const fates[] = { "keep", "drop", NULL };
	struct labels_config *c = mem_zeroed(1, sizeof(*c));
	const struct option_spec table[] = {
		{ "node", OPTION_TEXT, &c->node, "NAME",
		  "this Kubernetes node: the label `node`, and the default of --hostname" },
		{ "kubernetes", OPTION_SWITCH, &c->kubernetes, NULL,
		  "list and watch the pods of --node" },
		{ "kubernetes-url", OPTION_TEXT, &c->url, "URL",
		  "the API server (default: from KUBERNETES_SERVICE_HOST and _PORT)" },
		{ "kubernetes-credentials", OPTION_TEXT, &c->credentials, "DIR",
		  "the folder with the service account's token and ca.crt" },
		{ "pod-label", OPTION_LIST, &c->pod_labels, "[NAME=]KEY",
		  "copy this label of pods, as NAME or else label_KEY; repeatable" },
		{ "pods", OPTION_CHOICE, &c->pods, NULL,
		  "how the annotation perfsnap/profile decides which pods are profiled",
		  .choices = policies },
		{ "unknown-pods", OPTION_CHOICE, &c->unknown_pods, NULL,
		  "with opt-out, what becomes of samples of a pod that the API has not described",
		  .choices = fates },
		{ "host-root", OPTION_TEXT, &c->host_root, "DIR",
		  "where the host's var/log and var/lib are, for the names of containers" },
		{ "rank-variable", OPTION_LIST, &c->given_rank_variables, "NAME",
		  "take the label `rank` from this variable, not from RANK and its like; "
		  "repeatable" },
		{ "no-rank", OPTION_SWITCH, &c->no_rank, NULL, "read no process's environment" },
		{ NULL },
	};
	c->table = mem_copy(table, sizeof(table));
	c->credentials = "/var/run/secrets/kubernetes.io/serviceaccount";
	c->host_root = "/";
	return c;
}

void labels_config_destroy(struct labels_config *c)
{
	arena_deinit(&c->texts);
	free(c->table);
	free(c);
}

static char *keep(struct labels_config *c, const char *text)
{
	return arena_copy(&c->texts, text, strlen(text));
}

static bool consists_of(const char *text, const char *characters, size_t limit)
{
	size_t length = strspn(text, characters);
	return length && length <= limit && !text[length];
}

static bool is_given(const text_list *labels, const char *key)
{
	vec_each(label, labels)
		if (text_starts_with(*label, key) && (*label)[strlen(key)] == '=')
			return true;
	return false;
}

static bool is_taken(const struct labels_config *c, const text_list *labels, const char *name)
{
	for (size_t i = 0; i < LABEL_COUNT; i++) {
		const char *key = i < LABEL_CHOSEN ? own_keys[i] : c->keys.of[i];
		if (key && strcmp(key, name) == 0)
			return true;
	}
	return filter_is_sample_label(name, strlen(name)) || strcmp(name, "host") == 0 ||
	       is_given(labels, name);
}

static bool choose_pod_label(struct labels_config *c, size_t at, const text_list *labels,
			     struct error *err)
{
	char *name = keep(c, c->pod_labels.items[at]), *key = strchr(name, '=');
	if (key) {
		*key = 0;
		key = text_trim(key + 1);
		name = text_trim(name);
	} else {
		key = text_trim(name);
		SCOPED(mem_release) char *made = mem_printf("label_%s", key);
		for (char *letter = made; *(letter += strspn(letter, NAME_CHARACTERS));)
			*letter = '_';
		name = keep(c, made);
	}
	if (!consists_of(key, NAME_CHARACTERS "-./", MAX_KEY_BYTES))
		return error_set(err, EINVAL,
				 "\"%.64s\" is not the key of one label, such as "
				 "app.kubernetes.io/version",
				 key);
	if (!consists_of(name, NAME_CHARACTERS, 2 * MAX_KEY_BYTES) ||
	    isdigit((unsigned char)*name) || text_starts_with(name, "__"))
		return error_set(err, EINVAL,
				 "the name \"%.64s\" must be letters, digits and _, and not start "
				 "with a digit or __",
				 name);
	if (is_taken(c, labels, name))
		return error_set(err, EINVAL, "%.64s is a label that samples already have", name);
	c->keys.of[LABEL_CHOSEN + at] = name;
	c->chosen[at] = key;
	return true;
}

static bool choose_keys(struct labels_config *c, const text_list *labels, struct error *err)
{
	for (size_t i = 0; i < LABEL_CHOSEN; i++)
		c->keys.of[i] = is_given(labels, own_keys[i]) ? NULL : own_keys[i];
	if (!c->kubernetes)
		c->keys.of[LABEL_WORKLOAD] = c->keys.of[LABEL_WORKLOAD_KIND] = NULL;
	if (c->no_rank)
		c->keys.of[LABEL_RANK] = NULL;
	if (c->pod_labels.count > LABEL_MAX_CHOSEN)
		return error_set(err, E2BIG, "--pod-label: more than the limit of %d",
				 LABEL_MAX_CHOSEN);
	for (size_t i = 0; i < c->pod_labels.count; i++)
		if (!choose_pod_label(c, i, labels, err))
			return error_wrap(err, "--pod-label");
	return true;
}

static bool choose_rank_variables(struct labels_config *c, struct error *err)
{
	const text_list *given = &c->given_rank_variables;
	if (given->count && c->no_rank)
		return error_set(err, EINVAL, "give --rank-variable or --no-rank, not both");
	if (given->count > LABEL_MAX_CHOSEN)
		return error_set(err, E2BIG, "--rank-variable: more than the limit of %d",
				 LABEL_MAX_CHOSEN);
	for (size_t i = 0; i < given->count; i++)
		if (!consists_of(c->rank_variables[i] = given->items[i], NAME_CHARACTERS,
				 MAX_VARIABLE_BYTES))
			return error_set(
				err, EINVAL,
				"--rank-variable: \"%.64s\" is not the name of one variable",
				given->items[i]);
	if (!given->count && c->keys.of[LABEL_RANK])
		memcpy(c->rank_variables, usual_rank_variables, sizeof(usual_rank_variables));
	return true;
}

static bool find_server(struct labels_config *c, struct error *err)
{
	if (!c->node)
		return error_set(err, EINVAL,
				 "--kubernetes needs --node. In a pod, set PERFSNAP_NODE from the "
				 "field spec.nodeName");
	const char *host = getenv("KUBERNETES_SERVICE_HOST");
	const char *port = getenv("KUBERNETES_SERVICE_PORT");
	const char *source = c->url ? "--kubernetes-url" : "KUBERNETES_SERVICE_HOST and _PORT";
	if (!c->url && (!host || !*host))
		return error_set(err, EINVAL,
				 "--kubernetes needs --kubernetes-url outside a pod, where "
				 "KUBERNETES_SERVICE_HOST is not set");
	if (!c->url) {
		SCOPED(mem_release)
		char *url = mem_printf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s",
				       host, port && *port ? port : "443");
		c->url = keep(c, url);
	}
	SCOPED(url_deinit) struct url url = { 0 };
	return url_init(&url, c->url, err) || error_wrap(err, "%s", source);
}

static bool check_without_server(const struct labels_config *c, struct error *err)
{
	const char *flag = c->url				  ? "--kubernetes-url"
			   : c->pod_labels.count		  ? "--pod-label"
			   : c->pods == PODS_OPT_IN		  ? "--pods opt-in"
			   : c->unknown_pods == UNKNOWN_PODS_DROP ? "--unknown-pods drop"
								  : NULL;
	return !flag || error_set(err, EINVAL, "%s needs --kubernetes", flag);
}

static bool add_node(struct labels_config *c, text_list *labels, struct error *err)
{
	if (!c->node)
		return true;
	if (!consists_of(c->node, NAME_CHARACTERS "-.", MAX_NODE_BYTES))
		return error_set(err, EINVAL, "--node: \"%.64s\" is not the name of a node",
				 c->node);
	if (is_given(labels, "node"))
		return error_set(err, EINVAL, "give --node or --label node=..., not both");
	SCOPED(mem_release) char *label = mem_printf("node=%s", c->node);
	vec_push(labels, keep(c, label));
	return true;
}

bool labels_config_check(struct labels_config *c, text_list *labels, struct error *err)
{
	struct stat status;
	if (stat(c->host_root, &status) < 0)
		return error_set(err, errno, "--host-root: %s: %m", c->host_root);
	if (!S_ISDIR(status.st_mode))
		return error_set(err, ENOTDIR, "--host-root: %s is not a folder", c->host_root);
	return add_node(c, labels, err) &&
	       (c->kubernetes ? find_server(c, err) : check_without_server(c, err)) &&
	       choose_keys(c, labels, err) && choose_rank_variables(c, err);
}
