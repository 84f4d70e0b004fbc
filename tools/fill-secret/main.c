// perfsnap-fill-secret: puts random tokens in a Kubernetes Secret, so that no manifest holds one.
#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "net/client.h"

#define TOKEN_BYTES 32
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define MAX_SECRET_JSON (4 * MIB)

static const char usage[] =
	"Usage: perfsnap-fill-secret --secret NAME --mounted DIR KEY...\n\n"
	"Runs in a pod. Gives each KEY that the Secret lacks a random token, and waits until the\n"
	"kubelet shows them all in DIR. If they are there already, it asks nothing of the API.";

struct settings {
	const char *secret, *mounted, *credentials;
	const text_list *keys;
	int64_t timeout;
};

static void json_release(json_t **value)
{
	json_decref(*value);
}

static bool is_mounted(const struct settings *s)
{
	vec_each(key, s->keys) {
		SCOPED(mem_release) char *path = mem_printf("%s/%s", s->mounted, *key);
		struct stat status;
		if (stat(path, &status) < 0 || !status.st_size)
			return false;
	}
	return true;
}

static bool add_token(json_t *tokens, const char *key, struct error *err)
{
	uint8_t bytes[TOKEN_BYTES];
	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return error_set(err, errno, "getrandom: %m");
	SCOPED(buf_deinit) struct buf token = { 0 };
	for (size_t i = 0; i < sizeof(bytes); i++)
		buf_printf(&token, "%02x", bytes[i]);
	json_object_set_new(tokens, key, json_string(buf_text(&token)));
	return true;
}

static bool fill(const struct settings *s, struct client *client, const char *path,
		 struct error *err)
{
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	struct client_request request = { path, .max_reply = MAX_SECRET_JSON };
	if (!client_send(client, &request, &reply, err) || !client_reply_check(client, &reply, err))
		return false;
	SCOPED(json_release) json_t *secret = json_loads(buf_text(&reply.body), 0, NULL);
	json_t *version = json_object_get(json_object_get(secret, "metadata"), "resourceVersion");
	if (!json_is_string(version))
		return error_set(err, EBADMSG, "the API server's answer is not a Secret");

	SCOPED(json_release) json_t *tokens = json_object();
	vec_each(key, s->keys)
		if (!json_string_length(json_object_get(json_object_get(secret, "data"), *key)) &&
		    !add_token(tokens, *key, err))
			return false;
	if (!json_object_size(tokens))
		return true;

	// With the version in it, the patch fails if another pod has filled the Secret meanwhile.
	SCOPED(json_release)
	json_t *patch = json_pack("{s{sO}sO}", "metadata", "resourceVersion", version, "stringData",
				  tokens);
	SCOPED(mem_release) char *body = json_dumps(patch, JSON_COMPACT);
	if (!body)
		return error_set(err, ENOMEM, "out of memory");
	request.method = "PATCH";
	request.content_type = "application/merge-patch+json";
	request.body = body;
	request.body_size = strlen(body);
	if (!client_send(client, &request, &reply, err) || !client_reply_check(client, &reply, err))
		return false;
	log_info("tokens added to the Secret %s: %zu", s->secret, json_object_size(tokens));
	return true;
}

static struct client *connect_to_api(const struct settings *s, struct error *err)
{
	const char *host = getenv("KUBERNETES_SERVICE_HOST"),
		   *port = getenv("KUBERNETES_SERVICE_PORT");
	if (!host || !port) {
		error_format(err, ENOENT, "KUBERNETES_SERVICE_HOST and _PORT are not set");
		return NULL;
	}
	SCOPED(mem_release)
	char *url = strchr(host, ':') ? mem_printf("https://[%s]:%s", host, port)
				      : mem_printf("https://%s:%s", host, port);
	SCOPED(mem_release) char *token = mem_printf("%s/token", s->credentials);
	SCOPED(mem_release) char *authority = mem_printf("%s/ca.crt", s->credentials);
	return client_create(url, &(struct client_config){ token, authority }, err);
}

static bool run(const struct settings *s, struct error *err)
{
	if (is_mounted(s))
		return true;
	SCOPED(mem_release) char *file = mem_printf("%s/namespace", s->credentials);
	SCOPED(buf_deinit) struct buf namespace = { 0 };
	if (!file_read(AT_FDCWD, file, KIB, &namespace, err))
		return false;
	SCOPED(client_release) struct client *client = connect_to_api(s, err);
	if (!client)
		return false;
	SCOPED(mem_release)
	char *path = mem_printf("/api/v1/namespaces/%s/secrets/%s", text_trim(buf_text(&namespace)),
				s->secret);

	// Even a refusal may pass: the role can be applied after the pod.
	int64_t deadline = clock_monotonic() + s->timeout;
	for (; !fill(s, client, path, err); sleep(1)) {
		if (clock_monotonic() >= deadline)
			return error_wrap(err, "fill the Secret %s", s->secret);
		log_every(MINUTE, LOG_LEVEL_WARNING, "trying again: %s", err->text);
	}
	log_info("waiting for the kubelet to show the tokens, which can take a minute or two");
	for (; !is_mounted(s); usleep(200 * 1000))
		if (clock_monotonic() >= deadline)
			return error_set(err, ETIMEDOUT, "the Secret %s is full, but %s is not",
					 s->secret, s->mounted);
	return true;
}

static bool is_name(const char *text)
{
	return *text && *text != '.' && !text[strspn(text, NAME_CHARACTERS)];
}

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	struct settings s = { .credentials = "/var/run/secrets/kubernetes.io/serviceaccount",
			      .timeout = 5 * MINUTE };
	const struct option_spec table[] = {
		{ "secret", OPTION_TEXT, &s.secret, "NAME", "the Secret, in the pod's namespace" },
		{ "mounted", OPTION_TEXT, &s.mounted, "DIR", "where the pod has it mounted" },
		{ "credentials", OPTION_TEXT, &s.credentials, "DIR",
		  "holds the service account's token, ca.crt and namespace" },
		{ "timeout", OPTION_DURATION, &s.timeout, "D", "give up after this long" },
		{ NULL },
	};
	SCOPED(options_deinit) struct options options = { usage, { table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	s.keys = &options.operands;
	bool usable = s.secret && is_name(s.secret) && s.mounted && s.keys->count;
	vec_each(key, s.keys)
		usable &= is_name(*key);
	if (!usable) {
		log_error("give --secret, --mounted and keys, with names of letters, digits and "
			  "-_. (see --help)");
		return EXIT_USAGE;
	}
	struct error err;
	if (run(&s, &err))
		return EXIT_SUCCESS;
	log_error("%s", err.text);
	return EXIT_FAILURE;
}
