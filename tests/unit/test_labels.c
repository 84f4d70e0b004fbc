// Labels, without perf: paths of cgroups, pods as JSON and as links, ranks, and throttling.
#include "tests/unit/unit.h"

#include <sys/stat.h>

#include "agent/labels/describe.h"
#include "agent/labels/logs.h"
#include "agent/labels/pod_object.h"
#include "agent/labels/sieve.h"
#include "agent/labels/throttles.h"
#include "base/text.h"
#include "process/cgroups.h"
#include "tests/unit/temp_folder.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"
#define UID "11111111-2222-3333-4444-555555555555"
#define U_ID "11111111_2222_3333_4444_555555555555"
#define HASH "00112233445566778899aabbccddeeff"
#define IN_POD "/kubepods/pod" UID "/" ID

static const char *const no_keys[] = { NULL };

static void expect_text(const char *name, const char *found, const char *wanted)
{
	if (strcmp(found ? found : "", wanted ? wanted : "") != 0)
		fail_msg("%s: \"%s\" is not \"%s\"", name, found ? found : "",
			 wanted ? wanted : "");
}

TEST(every_form_of_cgroup_is_read)
{
	static const struct {
		const char *path, *uid, *id, *unit, *job, *lxc;
	} cases[] = {
		{ "/kubepods/burstable/pod" UID "/" ID, UID, ID },
		{ IN_POD, UID, ID },
		{ "/kubepods/besteffort/pod" UID "/crio-" ID, UID, ID },
		{ "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" U_ID
		  ".slice/cri-containerd-" ID ".scope",
		  UID, ID },
		{ "/kubepods.slice/kubepods-pod" U_ID ".slice/crio-" ID ".scope/container", UID,
		  ID },
		{ "/kubepods.slice/kubepods-pod" U_ID ".slice/docker-" ID ".scope", UID, ID },
		{ "/kubepods.slice/kubepods-pod" U_ID ".slice/crio-conmon-" ID ".scope", UID },
		{ "/system.slice/containerd.service/kubepods-burstable-pod" U_ID
		  ".slice:cri-containerd:" ID,
		  UID, ID },
		{ "/kubepods-burstable-pod" U_ID ".slice:cri-containerd:" ID, UID, ID },
		{ "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" U_ID
		  ".slice/cri-containerd-" ID ".scope",
		  UID, ID },
		{ "/docker/" OTHER IN_POD, UID, ID },
		{ "/kubepods" IN_POD, UID, ID },
		{ IN_POD "/docker/" OTHER, UID, ID },
		{ IN_POD "/system.slice/cron.service", UID, ID },
		{ "/kubepods/burstable/pod" HASH "/" ID, HASH, ID },
		{ "/docker/" ID, NULL, ID },
		{ "/docker/" OTHER "/docker/" OTHER "/" OTHER "/" OTHER "/" ID, NULL, ID },
		{ "/system.slice/docker-" ID ".scope/init", NULL, ID },
		{ "/machine.slice/libpod-" ID ".scope", NULL, ID },
		{ "/machine.slice/machine-libpod_pod_" OTHER ".slice/libpod-" ID ".scope", NULL,
		  ID },
		{ "/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" ID ".scope",
		  NULL, ID },
		{ "/machine.slice/libpod-conmon-" ID ".scope" },
		{ "/../" ID, NULL, ID },
		{ "/../crio-" ID ".scope", NULL, ID },
		{ "/../../../burstable/pod" UID "/" ID, UID, ID },
		{ "/lxc.payload.web/system.slice/cron.service", .lxc = "web" },
		{ "/system.slice/nginx.service", .unit = "nginx.service" },
		{ "/../../system.slice/nginx.service/workers", .unit = "nginx.service" },
		{ "/user.slice/user@1000.service/app.slice/vte-spawn-" UID ".scope",
		  .unit = "vte-spawn-" UID ".scope" },
		{ "/slurm/uid_1000/job_123/step_0/task_0", .job = "123" },
		{ "/slurm_n1/uid_0/job_7", .job = "7" },
		{ "/system.slice/slurmstepd.scope/job_123/step_batch/user/task_0", .job = "123" },
		{ "/system.slice/slurmstepd.scope/system", .unit = "slurmstepd.scope" },
		{ "/batch/job_123" },
		{ "/docker/0" ID },
		{ "/" },
		{ "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct place place;
		place_parse(cases[i].path, &place);
		const struct level *level = place_innermost(&place);
		expect_text(cases[i].path, level ? level->pod_uid : NULL, cases[i].uid);
		expect_text(cases[i].path, level ? level->container_id : NULL, cases[i].id);
		expect_text(cases[i].path, place.unit, cases[i].unit);
		expect_text(cases[i].path, place.slurm_job, cases[i].job);
		expect_text(cases[i].path, place.lxc_name, cases[i].lxc);
	}
}

TEST(version_1_is_read_from_the_hierarchy_that_tells_most)
{
	static const char *const cases[][2] = {
		{ "3:perf_event:/\n2:cpu,cpuacct:/a.service\n1:name=systemd:/a.service/b.scope\n",
		  "/a.service/b.scope" },
		{ "2:freezer:/slurm/uid_0/job_7\n1:name=systemd:/slurmd.service\n",
		  "/slurm/uid_0/job_7" },
		{ "2:cpu,cpuacct:/x.slice:cri-containerd:" ID "\n0::/containerd.service\n",
		  "/x.slice:cri-containerd:" ID },
		{ "2:cpu:/user@0.service\n1:name=systemd:/\n", NULL },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(mem_release) char *path = place_telling_path(cases[i][0]);
		expect_text(cases[i][0], path, cases[i][1]);
	}
}

TEST(a_namespaces_paths_are_made_whole)
{
	static const char *const cases[][2] = { { "/", "/a/b" },       { "/c", "/a/b/c" },
						{ "/..", "/a" },       { "/../c", "/a/c" },
						{ "/../..", "/" },     { "/../../../c", "/c" },
						{ "/..c", "/a/b/..c" } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(mem_release) char *path = cgroups_join("/a/b", cases[i][0]);
		expect_text(cases[i][0], path, cases[i][1]);
	}
}

TEST(a_rank_is_a_short_number_from_the_list)
{
	static const char *const variables[] = { "RANK", "SLURM_PROCID", NULL };
	static const char *const cases[][2] = {
		{ "SLURM_PROCID=1|RANK=12|", "12" },
		{ "RANK=secret|SLURM_PROCID=1|", "1" },
		{ "LOCAL_RANK=1|RANKS=2|RANK|", "" },
		{ "RANK=123456789|", "123456789" },
		{ "RANK=1234567890|", "" },
		{ "RANK=-1|", "" },
		{ "RANK=|", "" },
		{ "A=b|RANK=1", "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		size_t size = strlen(cases[i][0]);
		SCOPED(mem_release) char *environment = mem_copy(cases[i][0], size);
		for (size_t at = 0; at < size; at++)
			environment[at] = environment[at] == '|' ? 0 : environment[at];
		char rank[RANK_BYTES];
		rank_find(environment, size, variables, rank);
		expect_text(cases[i][0], rank, cases[i][1]);
	}
}

static bool write_down(void *out, const json_t *value, bool whole,
		       __attribute__((unused)) struct error *err)
{
	SCOPED(mem_release) char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
	buf_printf(out, "%s%s", text ? text : "large", whole ? "." : ";");
	return true;
}

TEST(the_sieve_keeps_what_is_wanted_in_pieces_of_any_size)
{
	static const char *const keys[] = { "a", "items", NULL };
	SCOPED(mem_release)
	char *large = mem_printf("{\"items\":[{\"a\":\"%*s\"},{\"b\":\"%*s\"}]}",
				 (int)SIEVE_MAX_BYTES, "", (int)SIEVE_MAX_BYTES, "");
	const char *cases[][2] = {
		{ "{\"b\": {\"a\": [1, \"}\\\"\"]}, \"a\": \"x:\\\\\"}\n{}",
		  "{\"b\":0,\"a\":\"x:\\\\\"}.{}." },
		{ "{\"b\":[{}],\"items\":[{\"a\":[{\"c\":1}]}, {}],\"a\":2}",
		  "{\"a\":[{\"c\":0}]};{};{\"b\":0,\"items\":[],\"a\":2}." },
		{ large, "large;{\"b\":0};{\"items\":[]}." },
		{ "<html>", NULL },
		{ "{\"a\":}", NULL },
		{ "{}}", NULL },
	};
	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		const char *text = cases[i / 2][0], *wanted = cases[i / 2][1];
		SCOPED(buf_deinit) struct buf out = { 0 };
		SCOPED(sieve_deinit) struct sieve sieve = { keys, NULL, 2, write_down, &out };
		size_t size = strlen(text), step = i % 2 ? size : 1;
		bool ok = true;
		for (size_t at = 0; ok && at < size; at += step)
			ok = sieve_feed(&sieve, (const uint8_t *)text + at, step,
					&(struct error){ 0 });
		assert_int_equal(ok, wanted != NULL);
		if (wanted)
			expect_text("sieve", buf_text(&out), wanted);
	}
}

static bool enter(void *catalog, const json_t *pod, __attribute__((unused)) bool whole,
		  __attribute__((unused)) struct error *err)
{
	pod_object_enter(pod, false, no_keys, catalog);
	return true;
}

// In both texts, ' stands for ".
static void add_pod(struct catalog *catalog, const char *metadata, const char *rest)
{
	SCOPED(mem_release)
	char *text = mem_printf(
		"{'metadata':{'uid':'" UID
		"','name':'p-n1','namespace':'s','creationTimestamp':'2026-01-02T03:04:05Z'%s}%s}",
		metadata, rest);
	for (char *at = text; (at = strchr(at, '\''));)
		*at = '"';
	SCOPED(sieve_deinit) struct sieve sieve = { pod_object_keys, NULL, 0, enter, catalog };
	require(sieve_feed(&sieve, (uint8_t *)text, strlen(text), &(struct error){ 0 }));
}

static struct description describe(struct catalog *catalog, struct labels_config config,
				   struct clues clues, struct arena *arena)
{
	struct description out;
	describe_process(&(struct describer){ &config, catalog, true }, &clues, arena, &out);
	return out;
}

static struct description describe_path(struct catalog *catalog, const char *path,
					struct arena *arena)
{
	return describe(catalog, (struct labels_config){ .kubernetes = true },
			(struct clues){ "sh", path }, arena);
}

static void release_catalog(struct catalog **catalog)
{
	catalog_destroy(*catalog);
}

#define OWNER(kind, name)                                                              \
	",'ownerReferences':[{'kind':'X','name':'x'},{'controller':true,'kind':'" kind \
	"','name':'" name "'}]"
#define MIRROR ",'annotations':{'kubernetes.io/config.mirror':'" HASH "'}"

TEST(a_pods_workload_and_service_come_from_its_owner_and_labels)
{
	static const struct {
		const char *metadata, *kind, *workload, *service, *path;
	} cases[] = {
		{ "", "Pod", "p-n1" },
		{ OWNER("ReplicaSet", "web-abc") ",'labels':{'pod-template-hash':'abc'}",
		  "Deployment", "web" },
		{ OWNER("ReplicaSet", "web-abc") ",'labels':{'rollouts-pod-template-hash':'abc'}",
		  "Rollout", "web" },
		{ OWNER("ReplicaSet", "web-abc") ",'labels':{'pod-template-hash':'bc'}",
		  "ReplicaSet", "web-abc" },
		{ OWNER("Job", "backup-29455384"), "CronJob", "backup" },
		{ OWNER("Job", "train-20260102"), "Job", "train-20260102" },
		{ OWNER("StatefulSet", "db") ",'labels':{'app':'a'}", "StatefulSet", "db", "a" },
		{ ",'labels':{'app':'a','app.kubernetes.io/name':'b'}", "Pod", "p-n1", "b" },
		{ ",'labels':{'app':'a'},'annotations':{'perfsnap/service':'c'}", "Pod", "p-n1",
		  "c" },
		{ OWNER("Node", "n1") MIRROR, "Pod", "p", .path = "/kubepods/pod" HASH },
		{ MIRROR, NULL, NULL, "sh", "/kubepods/pod" HASH },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(release_catalog) struct catalog *catalog = catalog_create(MINUTE);
		SCOPED(arena_deinit) struct arena arena = { 0 };
		add_pod(catalog, cases[i].metadata, "");
		struct label_texts values =
			describe_path(catalog, cases[i].path ? cases[i].path : IN_POD, &arena)
				.values;
		expect_text(cases[i].metadata, values.of[LABEL_WORKLOAD_KIND], cases[i].kind);
		expect_text(cases[i].metadata, values.of[LABEL_WORKLOAD], cases[i].workload);
		expect_text(cases[i].metadata, values.of[LABEL_SERVICE],
			    cases[i].service ? cases[i].service : cases[i].workload);
	}
}

TEST(a_container_is_found_by_its_earlier_run_its_cut_link_or_its_id_alone)
{
	SCOPED(release_catalog) struct catalog *catalog = catalog_create(MINUTE);
	SCOPED(arena_deinit) struct arena arena = { 0 };
	add_pod(catalog, "",
		",'spec':{'initContainers':[{'name':'i','image':'one'}],'containers':[{'name':'c-1'"
		",'image':'two'}]},"
		"'status':{'initContainerStatuses':[{'name':'i','lastState':{'terminated':{'"
		"containerID':'cri-o://" ID "'}}}]}");
	logs_enter((char[]){ "p-n1_s_c-1-fedcba98.log" },
		   (char[]){ "/var/log/pods/s_p-n1_" UID "/c-1/0.log" }, catalog);
	logs_enter((char[]){ "stray.log" }, (char[]){ "/elsewhere" }, catalog);
	static const char *const cases[][3] = {
		{ IN_POD, "i", "one" },
		{ "/../" ID, "i", "one" },
		{ "/kubepods/pod" UID "/" OTHER, "c-1", "two" },
		{ IN_POD "/pod" HASH "/" OTHER, "i", "one" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct description found = describe_path(catalog, cases[i][0], &arena);
		expect_text(cases[i][0], found.values.of[LABEL_POD_UID], UID);
		expect_text(cases[i][0], found.values.of[LABEL_CONTAINER], cases[i][1]);
		expect_text(cases[i][0], found.values.of[LABEL_IMAGE], cases[i][2]);
		assert_int_equal(found.standing.unknown, 0);
	}
}

TEST(a_container_keeps_its_name_however_often_another_restarts)
{
	SCOPED(release_catalog) struct catalog *catalog = catalog_create(MINUTE);
	SCOPED(arena_deinit) struct arena arena = { 0 };
	for (int run = 0; run <= CATALOG_MAX_CONTAINERS; run++) {
		SCOPED(mem_release)
		char *rest = mem_printf(",'status':{'containerStatuses':[{'name':'a','containerID':"
					"'x://" ID "'},{'name':'b','containerID':'x://%064d'}]}",
					run);
		add_pod(catalog, "", rest);
		struct description found = describe_path(catalog, IN_POD, &arena);
		expect_text(rest, found.values.of[LABEL_CONTAINER], "a");
	}
}

TEST(annotations_decide_who_is_admitted)
{
	enum { YES = ADMISSION_GRANTED, NO = ADMISSION_REFUSED, DOUBT = ADMISSION_UNDECIDED };
	static const struct labels_config policies[] = {
		{ .kubernetes = true },
		{ .kubernetes = true, .unknown_pods = UNKNOWN_PODS_DROP },
		{ .kubernetes = true, .pods = PODS_OPT_IN },
		{ .kubernetes = true, .pods = PODS_ALL },
	};
	static const struct {
		const char *annotation, *path;
		unsigned admissions[ARRAY_SIZE(policies)];
	} cases[] = {
		{ "'other':'x'", IN_POD, { YES, YES, NO, YES } },
		{ "'perfsnap/profile':'True'", IN_POD, { YES, YES, YES, YES } },
		{ "'perfsnap/profile':'false'", IN_POD, { NO, NO, NO, YES } },
		{ "'perfsnap/profile':'off'", IN_POD, { NO, NO, NO, YES } },
		{ "", "/kubepods/pod" HASH, { YES, DOUBT, DOUBT, YES } },
		{ "", NULL, { YES, DOUBT, DOUBT, YES } },
		{ "", "/system.slice/a.service", { YES, YES, YES, YES } },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(release_catalog) struct catalog *catalog = catalog_create(MINUTE);
		SCOPED(arena_deinit) struct arena arena = { 0 };
		SCOPED(mem_release)
		char *metadata = mem_printf(",'annotations':{%s}", cases[i].annotation);
		add_pod(catalog, metadata, "");
		for (size_t j = 0; j < ARRAY_SIZE(policies); j++)
			if (describe(catalog, policies[j], (struct clues){ "sh", cases[i].path },
				     &arena)
				    .standing.admission != cases[i].admissions[j])
				fail_msg("case %zu, policy %zu", i, j);
	}
}

TEST(a_process_that_was_never_read_takes_after_its_ancestor)
{
	static const struct {
		const char *cgroup;
		struct traits ancestor;
		const char *unit, *id;
		bool sure;
	} cases[] = {
		{ "/", { "/", "/", "/cron.service", "4" }, "cron.service", NULL, true },
		{ "/", { "/", "/", "/init.scope", "4" } },
		{ "/", { IN_POD, "/", "", "4" } },
		{ NULL, { IN_POD, "/", "", "4" }, NULL, ID },
		{ NULL, { "/", "/", "/containerd.service", "4" }, "containerd.service" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(release_catalog) struct catalog *catalog = catalog_create(MINUTE);
		SCOPED(arena_deinit) struct arena arena = { 0 };
		struct clues clues = { "sh", cases[i].cgroup, .inherited = &cases[i].ancestor };
		struct description found =
			describe(catalog, (struct labels_config){ 0 }, clues, &arena);
		expect_text("unit", found.values.of[LABEL_UNIT], cases[i].unit);
		expect_text("id", found.values.of[LABEL_CONTAINER_ID], cases[i].id);
		expect_text("rank", found.values.of[LABEL_RANK], "4");
		assert_int_equal(!found.standing.unknown, cases[i].sure);
	}
}

TEST(the_catalog_is_bounded_and_forgets_what_has_gone)
{
	SCOPED(release_catalog) struct catalog *catalog = catalog_create(MINUTE);
	for (unsigned i = 0; i <= CATALOG_MAX_ENTRIES; i++) {
		SCOPED(mem_release) char *key = mem_printf("%u", i);
		catalog_put(catalog, SOURCE_LOGS,
			    &(struct report){ key, .values.of[LABEL_POD] = key });
	}
	add_pod(catalog, "", ""); // It takes the place of one of those.
	catalog_expire(catalog, clock_monotonic() + HOUR);
	assert_int_equal(catalog_stats(catalog).pods, CATALOG_MAX_ENTRIES);
	assert_int_equal(catalog_stats(catalog).dropped, 1);
	for (enum source source = SOURCE_LOGS; catalog_stats(catalog).pods; source = SOURCE_API) {
		size_t before = catalog_stats(catalog).pods;
		catalog_begin_list(catalog, source);
		catalog_end_list(catalog, source);
		catalog_expire(catalog, clock_monotonic());
		assert_int_equal(catalog_stats(catalog).pods, before);
		catalog_expire(catalog, clock_monotonic() + 2 * MINUTE);
		assert_int_equal(catalog_stats(catalog).pods, source == SOURCE_LOGS);
	}
	assert_int_equal(catalog_stats(catalog).bytes, 0);
}

static void set_throttled(const char *path, bool version_2, int seconds)
{
	SCOPED(mem_release)
	char *text = mem_printf("nr_periods 9\nnr_throttled 3\nthrottled_%s %d000000%s\n",
				version_2 ? "usec" : "time", seconds, version_2 ? "" : "000");
	temp_folder_write(path, text);
}

static void expect_points(struct throttles *throttles, const char *path, int start, int end,
			  const char *wanted)
{
	point_list points = { 0 };
	throttles_report(throttles, path, start * SECOND, end * SECOND, &points);
	SCOPED(buf_deinit) struct buf text = { 0 };
	vec_each(point, &points)
		buf_printf(&text, "%d=%g ", (int)(point->time / SECOND), point->value / SECOND);
	vec_free(&points);
	expect_text(path, buf_text(&text), wanted);
}

TEST(throttling_is_followed_under_any_quota_in_both_versions)
{
	require(!mkdir("pod", 0700) && !mkdir("pod/a", 0700) && !mkdir("pod/b", 0700) &&
		!mkdir("free", 0700));
	for (int two = 0; two < 2; two++) {
		static const char *const folders[] = { "pod", "pod/a", "pod/b", "free" };
		for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
			SCOPED(mem_release)
			char *path = mem_printf("%s/%s", folders[i],
						two ? "cpu.max" : "cpu.cfs_quota_us");
			temp_folder_write(path, i < 2 ? "5000 100000\n"
						: two ? "max 100000\n"
						      : "-1\n");
		}
		struct throttles *throttles = throttles_create(".", MINUTE);
		throttles_follow(throttles, "/pod/a", SECOND);
		throttles_follow(throttles, "/pod/b", SECOND);
		throttles_follow(throttles, "/free", SECOND);
		static const int pod[] = { 7, 7, 8, 9, 9, 9 }, own[] = { 1, 1, 4, 4, 6, 6 };
		for (size_t i = 0; i < ARRAY_SIZE(pod); i++) {
			set_throttled("pod/cpu.stat", two, pod[i]);
			set_throttled("pod/a/cpu.stat", two, own[i]);
			throttles_poll(throttles, 2 * (int64_t)(i + 1) * SECOND);
		}
		assert_int_equal(throttles_count_limited(throttles), 2);
		expect_points(throttles, "/pod/a", 1, 5, "");
		throttles_forget(throttles, 5 * SECOND);
		expect_points(throttles, "/pod/a", 5, 9, "5=0 6=3 8=4 ");
		expect_points(throttles, "/pod/b", 5, 9, "5=0 6=1 8=2 ");
		expect_points(throttles, "/free", 5, 9, "");
		throttles_forget(throttles, 9 * SECOND);
		expect_points(throttles, "/pod/a", 9, 13, "10=6 12=6 ");
		expect_points(throttles, "/pod/b", 9, 13, "");
		throttles_poll(throttles, HOUR);
		expect_points(throttles, "/pod/a", 9, 13, "");
		throttles_destroy(throttles);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_form_of_cgroup_is_read),
		cmocka_unit_test(version_1_is_read_from_the_hierarchy_that_tells_most),
		cmocka_unit_test(a_namespaces_paths_are_made_whole),
		cmocka_unit_test(a_rank_is_a_short_number_from_the_list),
		cmocka_unit_test(the_sieve_keeps_what_is_wanted_in_pieces_of_any_size),
		cmocka_unit_test(a_pods_workload_and_service_come_from_its_owner_and_labels),
		cmocka_unit_test(
			a_container_is_found_by_its_earlier_run_its_cut_link_or_its_id_alone),
		cmocka_unit_test(a_container_keeps_its_name_however_often_another_restarts),
		cmocka_unit_test(annotations_decide_who_is_admitted),
		cmocka_unit_test(a_process_that_was_never_read_takes_after_its_ancestor),
		cmocka_unit_test(the_catalog_is_bounded_and_forgets_what_has_gone),
		cmocka_unit_test_setup_teardown(
			throttling_is_followed_under_any_quota_in_both_versions, temp_folder_enter,
			temp_folder_leave),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
