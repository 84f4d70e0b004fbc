#include "tools/collector/alert_selector.h"

#include <ctype.h>
#include <errno.h>

#include "base/text.h"
#include "net/listen.h"

// The surest first: `instance` is often the address of an exporter that runs somewhere else.
static const char *const host_keys[] = { "host",      "hostname",	 "nodename", "node",
					 "node_name", "kubernetes_node", "instance" };

static const char *value_of(const json_t *labels, const char *key, const char *ignored)
{
	SCOPED(mem_release) char *list = mem_string(ignored ? ignored : "");
	for (char *rest = list; rest;)
		if (strcmp(text_trim(strsep(&rest, ",")), key) == 0)
			return NULL;
	const char *value = json_string_value(json_object_get(labels, key));
	return value && *value ? value : NULL;
}

// Takes HOST, HOST:PORT or a URL.
static void find_hosts(struct fleet *fleet, const char *value, struct strtab *hosts)
{
	const char *scheme = strstr(value, "://");
	SCOPED(mem_release) char *address = mem_string(scheme ? scheme + 3 : value);
	address[strcspn(address, "/")] = 0;
	char host[LISTEN_MAX_HOST] = "";
	if (!listen_split(address, host, &(int){ 0 }))
		text_copy(host, sizeof(host), address);
	fleet_find_hosts(fleet, host, hosts);
	bool local = strcmp(host, "localhost") == 0 || strcmp(host, "127.0.0.1") == 0;
	if (!hosts->entries.count && local && gethostname(host, sizeof(host) - 1) == 0)
		fleet_find_hosts(fleet, host, hosts);
}

static void append_quoted(struct buf *out, const char *text)
{
	buf_puts(out, "\"");
	for (; *text; text++)
		buf_printf(out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
	buf_puts(out, "\"");
}

static void append_term(struct buf *out, const char *key, const char *relation, const char *value)
{
	buf_puts(out, out->size ? "," : "{");
	if (key[strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
		append_quoted(out, key);
	else
		buf_puts(out, key);
	buf_puts(out, relation);
	append_quoted(out, value);
}

static void append_hosts(struct buf *out, const struct strtab *hosts)
{
	if (hosts->entries.count == 1) {
		append_term(out, "host", "=", strtab_text(hosts, 0));
		return;
	}
	SCOPED(buf_deinit) struct buf pattern = { 0 };
	vec_each(host, &hosts->entries) {
		buf_puts(&pattern, pattern.size ? "|" : "");
		for (const char *at = host->data; *at; at++)
			buf_printf(&pattern, ispunct((unsigned char)*at) ? "\\%c" : "%c", *at);
	}
	append_term(out, "host", "=~", buf_text(&pattern));
}

static bool is_host_key(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(host_keys); i++)
		if (strcmp(host_keys[i], key) == 0)
			return true;
	return false;
}

bool alert_selector(struct fleet *fleet, json_t *labels, const char *ignored, struct buf *out,
		    struct error *err)
{
	if (!json_is_object(labels) || json_object_size(labels) > PROFILE_MAX_LABELS)
		return error_set(err, EINVAL, "labels: it is an object of up to %d",
				 PROFILE_MAX_LABELS);
	SCOPED(strtab_deinit) struct strtab hosts = { 0 };
	const char *named = NULL, *key;
	for (size_t i = 0; i < ARRAY_SIZE(host_keys) && !hosts.entries.count; i++) {
		const char *value = value_of(labels, host_keys[i], ignored);
		if (value)
			find_hosts(fleet, value, &hosts);
		named = named ? named : value;
	}
	if (hosts.entries.count)
		append_hosts(out, &hosts);

	// An alert about one unknown host of a region is not about the region.
	bool located = hosts.entries.count > 0;
	json_t *unused;
	json_object_foreach(labels, key, unused) {
		const char *value = value_of(labels, key, ignored);
		enum fleet_label kind = value ? fleet_label_kind(fleet, key) : FLEET_UNKNOWN_LABEL;
		bool redundant = kind == FLEET_NODE_LABEL &&
				 (hosts.entries.count || strcmp(key, "host") == 0);
		if (kind == FLEET_UNKNOWN_LABEL || redundant)
			continue;
		append_term(out, key, "=", value);
		located = located || kind == FLEET_PROCESS_LABEL || is_host_key(key);
	}
	if (named && !located)
		return error_set(err, ENOENT, "no node is known as \"%.200s\"", named);
	buf_puts(out, out->size ? "}" : "");
	return true;
}
