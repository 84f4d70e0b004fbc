#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "net/client.h"

void client_options(struct client_config *config, struct option_spec table[CLIENT_OPTION_ROWS])
{
	const struct option_spec rows[CLIENT_OPTION_ROWS] = {
		{ "token-file", OPTION_TEXT, &config->token_file, "FILE",
		  "send the bearer token in this file, which may change" },
		{ "ca-file", OPTION_TEXT, &config->ca_file, "FILE",
		  "trust these PEM certificates instead of the system's" },
		{ "cert-file", OPTION_TEXT, &config->cert_file, "FILE",
		  "present this PEM client certificate" },
		{ "key-file", OPTION_TEXT, &config->key_file, "FILE",
		  "its private key, unless that is in --cert-file" },
	};
	memcpy(table, rows, sizeof(rows));
}

static bool check_readable(const char *prefix, const char *flag, const char *path,
			   struct error *err)
{
	struct stat status;
	if (!path)
		return true;
	if (stat(path, &status) != 0 || faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
		return error_set(err, errno, "--%s%s: read %s: %m", prefix, flag, path);
	if (S_ISDIR(status.st_mode))
		return error_set(err, EISDIR, "--%s%s: %s is a folder", prefix, flag, path);
	return true;
}

bool client_config_check(const struct client_config *config, struct error *err)
{
	const char *prefix = config->flag_prefix ? config->flag_prefix : "";
	if (config->key_file && !config->cert_file)
		return error_set(err, EINVAL, "--%skey-file needs --%scert-file", prefix, prefix);
	if (config->user && !config->token_file)
		return error_set(err, EINVAL, "--%suser needs --%stoken-file, with the password",
				 prefix, prefix);
	return check_readable(prefix, "token-file", config->token_file, err) &&
	       check_readable(prefix, "ca-file", config->ca_file, err) &&
	       check_readable(prefix, "cert-file", config->cert_file, err) &&
	       check_readable(prefix, "key-file", config->key_file, err);
}
