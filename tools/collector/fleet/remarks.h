// What is to be said about hosts, grouped so that 200 hosts with one trouble make one line.
#pragma once

#include "profile/profile.h"

struct remark {
	char *text;
	VEC(char *) hosts;
};

// All zeros is an empty one.
struct remarks {
	VEC(struct remark) groups;
};

void remarks_deinit(struct remarks *remarks);
// Past 64 different texts, further hosts share one that says so.
void remarks_add(struct remarks *remarks, const char *host, const char *text);
// Adds notices such as "PREFIXweb1, web2: TEXT". Each text names at most `limit` hosts, and counts
// the rest.
void remarks_write(struct remarks *remarks, const char *prefix, size_t limit,
		   struct profile *profile);
