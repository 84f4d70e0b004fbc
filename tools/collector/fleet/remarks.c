#include "tools/collector/fleet/remarks.h"

#define MAX_GROUPS 64
#define HOSTS_BYTES 1024 // In one notice, give or take a name.

void remarks_deinit(struct remarks *remarks)
{
	vec_each(group, &remarks->groups) {
		vec_each(host, &group->hosts)
			free(*host);
		vec_free(&group->hosts);
		free(group->text);
	}
	vec_free(&remarks->groups);
}

void remarks_add(struct remarks *remarks, const char *host, const char *text)
{
	size_t at = 0;
	while (at < MIN(remarks->groups.count, MAX_GROUPS) &&
	       strcmp(remarks->groups.items[at].text, text) != 0)
		at++;
	if (at == remarks->groups.count)
		vec_push(&remarks->groups,
			 (struct remark){ mem_string(
				 at < MAX_GROUPS ? text : "too many different messages to list") });
	struct remark *group = &remarks->groups.items[at];
	if (!group->hosts.count || strcmp(group->hosts.items[group->hosts.count - 1], host) != 0)
		vec_push(&group->hosts, mem_string(host));
}

static int compare_hosts(const void *left, const void *right)
{
	return strverscmp(*(char *const *)left, *(char *const *)right);
}

void remarks_write(struct remarks *remarks, const char *prefix, size_t limit,
		   struct profile *profile)
{
	vec_each(group, &remarks->groups) {
		size_t named = MIN(group->hosts.count, limit);
		vec_sort(&group->hosts, compare_hosts);
		for (size_t i = 0; i < named;) {
			SCOPED(buf_deinit) struct buf line = { 0 };
			while (i < named && line.size < HOSTS_BYTES)
				buf_printf(&line, "%s%s", line.size ? ", " : prefix,
					   group->hosts.items[i++]);
			if (i == named && named < group->hosts.count)
				buf_printf(&line, " and %zu more", group->hosts.count - named);
			buf_printf(&line, ": %s", group->text);
			profile_add_notice(profile, buf_text(&line));
		}
	}
}
