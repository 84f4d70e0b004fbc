#include "agent/uplink/identity.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#define MAX_ADDRESSES 32

json_t *identity_labels(const struct config *config)
{
	json_t *labels = json_object();
	json_t *host = json_string(config->host); // NULL unless it is UTF-8.
	json_object_set_new(labels, "host", host ? host : json_string("unknown"));
	vec_each(label, &config->labels) {
		size_t length = strcspn(*label, "=");
		json_object_setn_new(labels, *label, length, json_string(*label + length + 1));
	}
	return labels;
}

static socklen_t size_if_routable(const struct ifaddrs *entry)
{
	if (!entry->ifa_addr || entry->ifa_flags & IFF_LOOPBACK)
		return 0;
	if (entry->ifa_addr->sa_family == AF_INET)
		return sizeof(struct sockaddr_in);
	const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)entry->ifa_addr;
	return entry->ifa_addr->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr)
		       ? sizeof(*six)
		       : 0;
}

json_t *identity_addresses(void)
{
	json_t *addresses = json_array();
	struct ifaddrs *all;
	if (getifaddrs(&all) < 0)
		return addresses;
	for (const struct ifaddrs *at = all; at && json_array_size(addresses) < MAX_ADDRESSES;
	     at = at->ifa_next) {
		char text[INET6_ADDRSTRLEN];
		socklen_t size = size_if_routable(at);
		if (size && getnameinfo(at->ifa_addr, size, text, sizeof(text), NULL, 0,
					NI_NUMERICHOST) == 0)
			json_array_append_new(addresses, json_string(text));
	}
	freeifaddrs(all);
	return addresses;
}
