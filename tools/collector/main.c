// perfsnap-collector: stores snapshots, answers queries, and serves the page.
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/options.h"
#include "base/units.h"
#include "net/listen.h"
#include "tools/collector/access.h"
#include "tools/collector/alerts.h"
#include "tools/collector/collector.h"
#include "tools/collector/routes.h"

#define MAX_CONNECTIONS 16384
#define OTHER_DESCRIPTORS 128 // For the store, the event loop, and connections that are closing.
#define MAX_BUFFERED_UPLOADS (256 * MIB)
#define MAX_UNREAD_REPLIES (512 * MIB)
#define PRUNE_PERIOD MINUTE
#define PRUNE_PAUSE (10 * MILLISECOND) // Between batches, so that uploads get their turn.

struct settings {
	const char *listen, *tls_cert_file, *tls_key_file;
	struct store_config store;
	struct access_config access;
	text_list allowed_hosts;
	enum log_format log_format;
	enum log_level log_level;
};

static const char usage[] =
	"Usage: perfsnap-collector [FLAG]...\n"
	"\n"
	"Stores the snapshots that agents send, answers queries, and serves the page.";

// NULL if there is no home to put it in.
static char *default_folder(void)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	if (geteuid() == 0)
		return mem_string("/var/lib/perfsnap-collector");
	if (state && *state == '/')
		return mem_printf("%s/perfsnap-collector", state);
	return home && *home ? mem_printf("%s/.local/state/perfsnap-collector", home) : NULL;
}

// Every agent keeps up to three connections open, and the usual soft limit is 1024 descriptors.
static unsigned connection_limit(void)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, MAX_CONNECTIONS + OTHER_DESCRIPTORS);
	setrlimit(RLIMIT_NOFILE, &limit);
	return (unsigned)(limit.rlim_cur - MIN(limit.rlim_cur / 2, OTHER_DESCRIPTORS));
}

static void prune_until_signalled(struct store *store, int64_t retention, const sigset_t *endings)
{
	int64_t period = MAX(MIN(retention / 10, PRUNE_PERIOD), 100 * MILLISECOND);
	for (struct timespec pause = { 0 }; sigtimedwait(endings, NULL, &pause) < 0;) {
		struct error err;
		bool more = false;
		if (!store_prune(store, clock_wall(), &more, &err))
			log_every(HOUR, LOG_LEVEL_ERROR, "remove old snapshots: %s", err.text);
		pause = clock_to_timespec(more ? PRUNE_PAUSE : period);
	}
}

// Returns the exit status, with *err set unless that is 0.
static int serve(const struct settings *s, struct collector *collector, const sigset_t *endings,
		 struct error *err)
{
	bool tokens = access_has_tokens(&s->access);
	if (!s->tls_cert_file != !s->tls_key_file) {
		error_format(err, EINVAL, "--tls-cert-file and --tls-key-file go together");
		return EXIT_USAGE;
	}
	if (!s->store.folder && !s->store.clickhouse.url) {
		error_format(err, EINVAL, "HOME is not set, so --data is needed");
		return EXIT_USAGE;
	}
	if (!(collector->access = access_create(&s->access, err)))
		return EXIT_FAILURE;

	SCOPED(fd_release) int fd = listen_tcp(s->listen, err);
	if (fd < 0)
		return err->code == EINVAL ? (error_prefix(err, "--listen"), EXIT_USAGE)
					   : EXIT_FAILURE;
	struct listen_address address = listen_address(fd);
	bool exposed = listen_reach(fd) == LISTEN_NETWORK;
	if (exposed && !tokens && !s->access.anonymous) {
		error_format(err, EACCES,
			     "other machines can reach %s: give --admin-token-file or a file for "
			     "each role, or --allow-anonymous to let anyone read, upload and "
			     "trigger",
			     s->listen);
		return EXIT_USAGE;
	}
	if (!(collector->store = store_open(&s->store, err)) ||
	    !(collector->fleet =
		      fleet_create(collector->store, (size_t)collector->query_memory, err)))
		return EXIT_FAILURE;
	collector->alerts = alerts_create(collector->fleet, collector->store);

	SCOPED(mem_release) struct server_route *routes = routes_create();
	struct server_config config = {
		.routes = routes,
		.context = collector,
		.admits = access_admits,
		.hosts = s->allowed_hosts.items,
		.host_count = s->allowed_hosts.count,
		.tls_certificate_file = s->tls_cert_file,
		.tls_key_file = s->tls_key_file,
		.max_connections = connection_limit(),
		.max_buffered = MAX_BUFFERED_UPLOADS,
		.max_unread = MAX_UNREAD_REPLIES,
	};
	struct server *server = server_create(fd_take(&fd), &config, err);
	if (!server)
		return EXIT_FAILURE;
	collector->server = server;
	log_info("keeping snapshots in %s for %s, up to %s",
		 s->store.clickhouse.url ? "ClickHouse" : s->store.folder,
		 units_duration(s->store.retention).text, units_size(s->store.max_bytes).text);
	if (exposed && tokens && !s->tls_cert_file)
		log_warning("without --tls-cert-file, the token crosses the network in the clear");
	log_info("listening on %s://%s", s->tls_cert_file ? "https" : "http", address.text);

	prune_until_signalled(collector->store, s->store.retention, endings);
	log_info("stopping");
	collector->stopping = true;
	fleet_stop(collector->fleet);
	server_destroy(server);
	return EXIT_SUCCESS;
}

static int run(const struct settings *settings, struct collector *collector)
{
	sigset_t endings;
	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN) // Unless it runs under nohup.
		sigaddset(&endings, SIGHUP);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(077);

	struct error err;
	int status = serve(settings, collector, &endings, &err);
	if (status != EXIT_SUCCESS)
		log_error("%s", err.text);
	alerts_destroy(collector->alerts);
	fleet_destroy(collector->fleet);
	store_close(collector->store);
	access_destroy(collector->access);
	return status;
}

int main(int argc, char **argv)
{
	SCOPED(mem_release) char *folder = default_folder();
	struct settings s = {
		.listen = "127.0.0.1:7447",
		.log_level = LOG_LEVEL_INFO,
	};
	store_config_init(&s.store, folder);
	struct collector collector = { .page = page_files,
				       .query_memory = 512 * MIB,
				       .query_timeout = MINUTE };
	const struct option_spec flags[] = {
		{ "listen", OPTION_TEXT, &s.listen, "HOST:PORT",
		  "where to listen; port 0 takes any free one" },
		{ "upload-token-file", OPTION_TEXT, &s.access.role_files[ROLE_UPLOAD], "FILE",
		  "the tokens that may upload, one a line" },
		{ "read-token-file", OPTION_TEXT, &s.access.role_files[ROLE_READ], "FILE",
		  "the tokens that may query" },
		{ "trigger-token-file", OPTION_TEXT, &s.access.role_files[ROLE_TRIGGER], "FILE",
		  "the tokens that may take snapshots on demand, pause agents, and remove named "
		  "snapshots" },
		{ "admin-token-file", OPTION_TEXT, &s.access.admin_file, "FILE",
		  "the tokens that may do all three" },
		{ "allow-anonymous", OPTION_SWITCH, &s.access.anonymous, NULL,
		  "let anyone do what has no token file, even from other machines" },
		{ "allow-host", OPTION_LIST, &s.allowed_hosts, "NAME",
		  "without a token, also answer to this host name; * is any; repeatable" },
		{ "tls-cert-file", OPTION_TEXT, &s.tls_cert_file, "FILE",
		  "serve HTTPS with this PEM certificate chain" },
		{ "tls-key-file", OPTION_TEXT, &s.tls_key_file, "FILE", "the certificate's key" },
		{ "query-memory", OPTION_SIZE, &collector.query_memory, "SIZE",
		  "the most that one query may gather", .min = MIB },
		{ "query-timeout", OPTION_DURATION, &collector.query_timeout, "D",
		  "the longest that one query may run", .min = MILLISECOND },
		{ "log-format", OPTION_CHOICE, &s.log_format, "FORMAT", "how messages are written",
		  .choices = log_format_names },
		{ "log-level", OPTION_CHOICE, &s.log_level, "LEVEL", "the least that is logged",
		  .choices = log_level_names },
		{ 0 },
	};
	struct options options = { .usage = usage,
				   .tables = { flags, s.store.table, s.store.clickhouse.table },
				   .daemon = true };
	int status;
	if (options_parse(&options, argc, argv, &status)) {
		options_start_logging(&options, s.log_format, s.log_level);
		status = run(&s, &collector);
	}
	options_deinit(&options);
	return status;
}
