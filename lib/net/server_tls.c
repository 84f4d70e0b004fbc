#include "net/server_tls.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"

#define MAX_CHAIN 16

struct pair {
	struct buf certificate, key; // PEM.
};

struct server_tls {
	const char *certificate_file, *key_file;
	struct pair good;
	bool rereadable; // A pipe gives its contents only once.
	bool failing;
};

static _Thread_local struct server_tls *in_use;

static void pair_deinit(struct pair *pair)
{
	buf_deinit(&pair->certificate);
	buf_deinit(&pair->key);
}

static gnutls_datum_t datum(const struct buf *bytes)
{
	return (gnutls_datum_t){ bytes->data, (unsigned)bytes->size };
}

static bool same(const struct buf *a, const struct buf *b)
{
	return a->size && a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

static int check(const struct pair *pair)
{
	gnutls_datum_t certificate = datum(&pair->certificate), key = datum(&pair->key);
	gnutls_certificate_credentials_t credentials;
	if (!certificate.size || !key.size)
		return GNUTLS_E_BASE64_UNEXPECTED_HEADER_ERROR;
	int code = gnutls_certificate_allocate_credentials(&credentials);
	if (code < 0)
		return code;
	code = gnutls_certificate_set_x509_key_mem(credentials, &certificate, &key,
						   GNUTLS_X509_FMT_PEM);
	gnutls_certificate_free_credentials(credentials);
	return code;
}

static bool load(struct server_tls *tls, struct error *err)
{
	SCOPED(pair_deinit) struct pair pair = { 0 };
	if (!file_read_text(tls->certificate_file, MIB, &pair.certificate, err) ||
	    !file_read_text(tls->key_file, MIB, &pair.key, err))
		return false;
	if (same(&pair.certificate, &tls->good.certificate) && same(&pair.key, &tls->good.key))
		return true;
	int code = check(&pair);
	if (code < 0)
		return error_set(
			err, EINVAL,
			"%s and %s must be PEM, belong together, and have no passphrase: %s",
			tls->certificate_file, tls->key_file, gnutls_strerror(code));
	if (tls->good.key.size)
		log_info("the certificate in %s has changed", tls->certificate_file);
	pair_deinit(&tls->good);
	tls->good = pair;
	pair = (struct pair){ 0 };
	return true;
}

struct server_tls *server_tls_create(const char *certificate_file, const char *key_file,
				     struct error *err)
{
	struct server_tls *tls = mem_zeroed(1, sizeof(*tls));
	*tls = (struct server_tls){ certificate_file, key_file };
	struct stat certificate, key;
	tls->rereadable = stat(certificate_file, &certificate) == 0 && stat(key_file, &key) == 0 &&
			  S_ISREG(certificate.st_mode) && S_ISREG(key.st_mode);
	if (load(tls, err))
		return tls;
	server_tls_destroy(tls);
	return NULL;
}

void server_tls_destroy(struct server_tls *tls)
{
	if (tls)
		pair_deinit(&tls->good);
	free(tls);
}

void server_tls_use(struct server_tls *tls)
{
	in_use = tls;
}

static void refresh(struct server_tls *tls)
{
	struct error err;
	bool loaded = load(tls, &err);
	if (!loaded && !tls->failing)
		log_warning("keeping the last certificate: %s", err.text);
	tls->failing = !loaded;
}

// Each handshake gets a copy, which GnuTLS frees, so that a renewal takes nothing from under one.
int server_tls_retrieve(gnutls_session_t session, const struct gnutls_cert_retr_st *wanted,
			gnutls_pcert_st **chain, unsigned *length, gnutls_ocsp_data_st **staples,
			unsigned *staple_count, gnutls_privkey_t *key, unsigned *flags)
{
	(void)session;
	(void)wanted;
	if (in_use->rereadable)
		refresh(in_use);
	gnutls_datum_t certificate = datum(&in_use->good.certificate);
	gnutls_datum_t secret = datum(&in_use->good.key);
	*staples = NULL;
	*staple_count = 0;
	*flags = GNUTLS_CERT_RETR_DEINIT_ALL;
	*length = MAX_CHAIN;
	if (gnutls_privkey_init(key) < 0)
		return -1;
	*chain = gnutls_calloc(MAX_CHAIN, sizeof(**chain));
	if (*chain &&
	    gnutls_privkey_import_x509_raw(*key, &secret, GNUTLS_X509_FMT_PEM, NULL, 0) >= 0 &&
	    gnutls_pcert_list_import_x509_raw(*chain, length, &certificate, GNUTLS_X509_FMT_PEM,
					      GNUTLS_X509_CRT_LIST_SORT) >= 0)
		return 0;
	gnutls_privkey_deinit(*key);
	gnutls_free(*chain);
	return -1;
}
