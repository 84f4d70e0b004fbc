// Each function of libcurl that lib/net calls is defined here, to pass the call on. One that is
// missing from the list still works, as the linker then takes the library after all.
#include "tools/cli/libcurl.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/log.h"

#define SONAME "libcurl.so.4"
// Or the library would call these in place of its own.
#define HIDDEN __attribute__((visibility("hidden")))
#define REAL(name) ((__typeof__(name) *)find(#name))

static void *library;

bool libcurl_load(struct error *err)
{
	library = library ? library : dlopen(SONAME, RTLD_NOW | RTLD_LOCAL);
	return library || error_set(err, ENOENT, "a URL needs libcurl: %s", dlerror());
}

static void *find(const char *name)
{
	void *function = library ? dlsym(library, name) : NULL;
	if (!function) {
		log_error(SONAME " is too old: it lacks %s", name);
		exit(EXIT_FAILURE);
	}
	return function;
}

// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
// It gets its name from the assembler, since versions of curl.h differ in their use of const.
#define FORWARD(result, name, parameters, arguments)            \
	HIDDEN result forward_##name parameters __asm__(#name); \
	result forward_##name parameters                        \
	{                                                       \
		return REAL(name) arguments;                    \
	}

// clang-format off
FORWARD(CURLcode, curl_global_init, (long a), (a))
FORWARD(void, curl_free, (void *a), (a))
FORWARD(time_t, curl_getdate, (const char *a, const time_t *b), (a, b))
FORWARD(CURL *, curl_easy_init, (void), ())
FORWARD(CURL *, curl_easy_duphandle, (CURL *a), (a))
FORWARD(void, curl_easy_cleanup, (CURL *a), (a))
FORWARD(char *, curl_easy_escape, (CURL *a, const char *b, int c), (a, b, c))
FORWARD(const char *, curl_easy_strerror, (CURLcode a), (a))
FORWARD(CURLHcode, curl_easy_header,
	(CURL *a, const char *b, size_t c, unsigned d, int e, struct curl_header **f),
	(a, b, c, d, e, f))
FORWARD(CURLM *, curl_multi_init, (void), ())
FORWARD(CURLMcode, curl_multi_cleanup, (CURLM *a), (a))
FORWARD(CURLMcode, curl_multi_add_handle, (CURLM *a, CURL *b), (a, b))
FORWARD(CURLMcode, curl_multi_remove_handle, (CURLM *a, CURL *b), (a, b))
FORWARD(CURLMcode, curl_multi_perform, (CURLM *a, int *b), (a, b))
FORWARD(CURLMcode, curl_multi_poll, (CURLM *a, struct curl_waitfd b[], unsigned c, int d, int *e),
	(a, b, c, d, e))
FORWARD(CURLMcode, curl_multi_wakeup, (CURLM *a), (a))
FORWARD(CURLMsg *, curl_multi_info_read, (CURLM *a, int *b), (a, b))
FORWARD(const char *, curl_multi_strerror, (CURLMcode a), (a))
FORWARD(struct curl_slist *, curl_slist_append, (struct curl_slist *a, const char *b), (a, b))
FORWARD(void, curl_slist_free_all, (struct curl_slist *a), (a))
FORWARD(CURLU *, curl_url, (void), ())
FORWARD(void, curl_url_cleanup, (CURLU *a), (a))
FORWARD(CURLUcode, curl_url_get, (CURLU *a, CURLUPart b, char **c, unsigned d), (a, b, c, d))
FORWARD(CURLUcode, curl_url_set, (CURLU *a, CURLUPart b, const char *c, unsigned d), (a, b, c, d))
FORWARD(const char *, curl_url_strerror, (CURLUcode a), (a))
// clang-format on

// The parentheses keep curl.h's macros of these names away. An option's number gives its type.
HIDDEN CURLcode(curl_easy_setopt)(CURL *easy, CURLoption option, ...)
{
	__typeof__(curl_easy_setopt) *real = REAL(curl_easy_setopt);
	va_list rest;
	va_start(rest, option);
	CURLcode code;
	// NOLINTBEGIN(bugprone-branch-clone): the types differ.
	if (option < CURLOPTTYPE_OBJECTPOINT)
		code = real(easy, option, va_arg(rest, long));
	else if (option >= CURLOPTTYPE_OFF_T && option < CURLOPTTYPE_BLOB)
		code = real(easy, option, va_arg(rest, curl_off_t));
	else
		code = real(easy, option, va_arg(rest, void *));
	// NOLINTEND(bugprone-branch-clone)
	va_end(rest);
	return code;
}

// Only options that take a number.
HIDDEN CURLMcode(curl_multi_setopt)(CURLM *multi, CURLMoption option, ...)
{
	va_list rest;
	va_start(rest, option);
	long value = va_arg(rest, long);
	va_end(rest);
	return REAL(curl_multi_setopt)(multi, option, value);
}

HIDDEN CURLcode(curl_easy_getinfo)(CURL *easy, CURLINFO info, ...)
{
	va_list rest;
	va_start(rest, info);
	void *out = va_arg(rest, void *);
	va_end(rest);
	return REAL(curl_easy_getinfo)(easy, info, out);
}
// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
