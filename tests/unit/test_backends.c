#include "agent/export/batches.h"
#include "agent/export/gprofiler.h"
#include "agent/export/shape.h"
#include "base/file.h"
#include "base/text.h"
#include "profile/input.h"
#include "profile/message.h"
#include "profile/otlp_labels.h"
#include "push.pb-c.h"
#include "sketch.h"
#include "temp_folder.h"
#include "unit.h"

static const struct backend usual = { .request_size = MIB };

static struct profile *make_profile(const char *labels)
{
	struct profile *profile = profile_create();
	profile->start = SKETCH_START;
	profile->end = SKETCH_START + 10 * SECOND;
	profile->labels = sketch_labels(profile, labels);
	profile_event(profile, "cpu-clock", "nanoseconds", SKETCH_PERIOD);
	return profile;
}

static void add_sample(struct profile *profile, const char *name, const char *labels,
		       const char *stack, int64_t periods)
{
	struct profile_process process = { .pid = (int32_t)profile->samples.count + 1,
					   .name = profile_string(profile, name),
					   .labels = sketch_labels(profile, labels) };
	struct profile_thread thread = { profile_process(profile, process), process.pid };
	vec_push(&profile->samples,
		 (struct profile_sample){ profile->start, periods * SKETCH_PERIOD, 1, 0,
					  profile_thread(profile, thread),
					  sketch_stack(profile, stack) });
}

// What Pyroscope would be sent.
struct pushed {
	struct message_store store;
	body_list bodies;
	VEC(Push__Series *) series;
};

static void pushed_deinit(struct pushed *pushed)
{
	message_store_deinit(&pushed->store);
	body_list_deinit(&pushed->bodies);
	vec_free(&pushed->series);
}

static struct pushed push(const struct profile *profile)
{
	struct pushed pushed = { .store.limit = GIB };
	assert_true(
		pyroscope_receiver.split(profile, &usual, &pushed.bodies, &(struct error){ 0 }));
	vec_each(body, &pushed.bodies) {
		Push__Request *request = message_unpack(&pushed.store, &push__request__descriptor,
							body->data, body->size);
		require(request && request->n_series <= BATCH_MAX_SERIES);
		for (size_t i = 0; i < request->n_series; i++)
			vec_push(&pushed.series, request->series[i]);
	}
	return pushed;
}

static const char *label_of(const Push__Series *series, const char *name)
{
	for (size_t i = 0; i < series->n_labels; i++)
		if (strcmp(series->labels[i]->name, name) == 0)
			return series->labels[i]->value;
	return "";
}

static struct profile *pprof_of(const Push__Series *series)
{
	struct profile *profile;
	const char *format;
	ProtobufCBinaryData bytes = series->samples[0]->profile;
	require(input_decode(bytes.data, bytes.len, GIB, &profile, &format, &(struct error){ 0 }));
	return profile;
}

static int64_t periods_in(const Push__Series *series)
{
	SCOPED(profile_release) struct profile *profile = pprof_of(series);
	int64_t total = 0;
	vec_each(sample, &profile->samples)
		total += sample->weight;
	return total / SKETCH_PERIOD;
}

TEST(a_snapshot_without_samples_makes_no_request)
{
	SCOPED(profile_release) struct profile *profile = make_profile("host=a");
	SCOPED(body_list_deinit) body_list bodies = { 0 };
	const struct receiver *all[] = { &pyroscope_receiver, &parca_receiver,
					 &otlp_profiles_receiver, &otlp_metrics_receiver };
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		assert_true(all[i]->split(profile, &usual, &bodies, &(struct error){ 0 }));
	assert_int_equal(bodies.count, 0);
}

TEST(no_profile_has_more_than_16000_samples)
{
	SCOPED(profile_release) struct profile *profile = make_profile(NULL);
	add_sample(profile, "app", NULL, "main", 1);
	for (int i = 0; i < 16000; i++) {
		char names[32];
		snprintf(names, sizeof(names), "a%d;b%d", i / 100, i % 100);
		struct profile_sample sample = profile->samples.items[0];
		sample.stack = sketch_stack(profile, names);
		vec_push(&profile->samples, sample);
	}
	SCOPED(pushed_deinit) struct pushed pushed = push(profile);
	require(pushed.series.count == 2);
	assert_int_equal(periods_in(pushed.series.items[0]), 16000);
	assert_int_equal(periods_in(pushed.series.items[1]), 1);
}

TEST(the_lightest_series_are_joined_and_totals_kept)
{
	SCOPED(profile_release) struct profile *profile = make_profile("host=a");
	for (int i = 0; i < SHAPE_MAX_SERIES + 10; i++) {
		SCOPED(mem_release) char *name = mem_printf("p%d", i);
		add_sample(profile, name, NULL, "main", i < 10 ? 1 : 2);
	}
	SCOPED(pushed_deinit) struct pushed pushed = push(profile);
	require(pushed.series.count == SHAPE_MAX_SERIES + 1);
	vec_each(series, &pushed.series) {
		bool other = strcmp(label_of(*series, "service_name"), SHAPE_OTHERS) == 0;
		assert_int_equal(periods_in(*series), other ? 10 : 2);
		assert_string_equal(label_of(*series, "host"), "a");
	}
}

TEST(processes_that_differ_only_in_passing_labels_are_one_series)
{
	SCOPED(profile_release) struct profile *profile = make_profile(NULL);
	add_sample(profile, "kworker/0:1", "service=kernel,cgroup=/a", "!work", 1);
	add_sample(profile, "kworker/7:2", "service=kernel,cgroup=/b", "!work", 2);
	SCOPED(pushed_deinit) struct pushed pushed = push(profile);
	require(pushed.series.count == 1);
	assert_string_equal(label_of(pushed.series.items[0], "process"), "kworker");
	assert_int_equal(periods_in(pushed.series.items[0]), 3);
}

TEST(labels_keep_within_pyroscopes_limits)
{
	SCOPED(buf_deinit) struct buf labels = { 0 };
	buf_puts(&labels, "__name__=mine,service_name=theirs,service=ours,pod=x");
	for (int i = 0; i < 1500; i++)
		buf_puts(&labels, "é");
	for (int i = 0; i < 40; i++)
		buf_printf(&labels, ",a%d=1", i);
	SCOPED(profile_release) struct profile *profile = make_profile(NULL);
	add_sample(profile, "bad\xff", buf_text(&labels), "main", 1);
	SCOPED(pushed_deinit) struct pushed pushed = push(profile);
	require(pushed.series.count == 1);
	const Push__Series *series = pushed.series.items[0];
	assert_int_equal(series->n_labels, 30);
	assert_string_equal(label_of(series, "__name__"), "process_cpu");
	assert_string_equal(label_of(series, "service_name"), "theirs");
	assert_string_equal(label_of(series, "service"), "ours");
	assert_string_equal(label_of(series, "process"), "bad\ufffd");
	assert_int_equal(strlen(label_of(series, "pod")), 2047);
}

TEST(pyroscope_gets_a_name_for_every_frame)
{
	SCOPED(profile_release) struct profile *profile = make_profile(NULL);
	add_sample(profile, "app", NULL, "main", 1);
	struct profile_module module = { profile_string(profile, "/lib/libz.so.1") };
	struct profile_frame frame = { 0x2a00, profile_module(profile, module) };
	struct profile_sample *sample = &profile->samples.items[0];
	sample->stack = profile_stack(profile, sample->stack, profile_frame(profile, frame));
	SCOPED(pushed_deinit) struct pushed pushed = push(profile);
	require(pushed.series.count == 1);
	SCOPED(profile_release) struct profile *sent = pprof_of(pushed.series.items[0]);
	const struct profile_frame *leaf =
		&sent->frames.items[sent->stacks.items[sent->samples.items[0].stack].frame];
	assert_string_equal(profile_text(sent, sent->functions.items[leaf->function].name),
			    "libz.so.1+0x2a00");
}

TEST(opentelemetrys_names)
{
	static const struct {
		const char *labels, *expected;
	} cases[] = {
		{ "container=db,unit=a.service", "container.name=db unit=a.service " },
		{ "container=db,pod=a,label_app=b",
		  "k8s.container.name=db k8s.pod.label.app=b k8s.pod.name=a " },
		{ "workload=a,workload_kind=CronJob", "k8s.cronjob.name=a " },
		{ "workload=a,workload_kind=Rollout", "workload=a workload_kind=Rollout " },
		{ "image=r.test:5000/a", "container.image.name=r.test:5000/a " },
		{ "image=a:1.2@sha256:ff", "container.image.tags=[1.2] container.image.name=a "
					   "container.image.repo_digests=[a@sha256:ff] " },
		{ "pid=42", "process.pid=#42 " },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCOPED(profile_release) struct profile *profile = make_profile(cases[i].labels);
		SCOPED(arena_deinit) struct arena arena = { 0 };
		SCOPED(buf_deinit) struct buf text = { 0 };
		struct otlp_attributes list = otlp_attributes_of(&arena, profile, profile->labels);
		for (size_t at = 0; at < list.count; at++) {
			const OtlpCommon__Value *value = list.items[at]->value;
			buf_printf(&text, "%s=", list.items[at]->key);
			if (value->kind_case == OTLP_COMMON__VALUE__KIND_LIST)
				buf_printf(&text, "[%s] ", value->list->values[0]->text);
			else if (value->kind_case == OTLP_COMMON__VALUE__KIND_NUMBER)
				buf_printf(&text, "#%d ", (int)value->number);
			else
				buf_printf(&text, "%s ", value->text);
		}
		assert_string_equal(buf_text(&text), cases[i].expected);
	}
}

#define BYTES(text)                                 \
	{                                           \
		(uint8_t *)(text), sizeof(text) - 1 \
	}
#define PROTOBUF "application/x-protobuf"

TEST(each_receiver_has_its_rules_for_retries)
{
	const struct receiver *otlp = &otlp_profiles_receiver, *parca = &parca_receiver;
	const struct {
		const struct receiver *receiver;
		struct client_reply reply;
		enum verdict verdict;
	} cases[] = {
		{ otlp, { 200 }, VERDICT_DELIVERED },
		{ otlp, { 200, BYTES("\x0a\x00"), PROTOBUF }, VERDICT_DELIVERED },
		{ otlp, { 200, BYTES("\x0a\x03\x12\x01w"), PROTOBUF }, VERDICT_DELIVERED },
		{ otlp, { 200, BYTES("\x0a\x02\x08\x01"), PROTOBUF }, VERDICT_PARTLY_REFUSED },
		{ otlp, { 200, BYTES("<p>"), "text/html" }, VERDICT_UNAVAILABLE },
		{ otlp, { 400 }, VERDICT_REFUSED },
		{ otlp, { 400, BYTES("plain HTTP sent to HTTPS port") }, VERDICT_UNAVAILABLE },
		{ otlp, { 401 }, VERDICT_UNAVAILABLE },
		{ otlp, { 404 }, VERDICT_REFUSED },
		{ otlp, { 408 }, VERDICT_REFUSED },
		{ otlp, { 500 }, VERDICT_REFUSED },
		{ otlp, { 429 }, VERDICT_UNAVAILABLE },
		{ otlp, { 502 }, VERDICT_UNAVAILABLE },
		{ otlp, { 504 }, VERDICT_UNAVAILABLE },
		{ parca, { 200 }, VERDICT_UNAVAILABLE },
		{ parca, { 200, BYTES("\x80\0\0\0\x0dgrpc-status:0") }, VERDICT_DELIVERED },
		{ parca, { 200, BYTES("\x80\0\0\0\x0egrpc-status:0") }, VERDICT_UNAVAILABLE },
		{ parca, { 200, BYTES("\x80\0\0\0\x0dGrpc-Status:3") }, VERDICT_REFUSED },
		{ parca, { 200, BYTES("\x80\0\0\0\x0dgrpc-status:8") }, VERDICT_UNAVAILABLE },
		{ parca, { 413 }, VERDICT_REFUSED },
		{ &pyroscope_receiver, { 400 }, VERDICT_REFUSED },
		{ &pyroscope_receiver, { 401 }, VERDICT_UNAVAILABLE },
		{ &pyroscope_receiver, { 500 }, VERDICT_FAILED },
	};
	SCOPED(client_release)
	struct client *client = client_create_unix("never used", &(struct error){ 0 });
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct exchange exchange = { client, &cases[i].reply };
		enum verdict verdict = cases[i].receiver->judge(&exchange);
		buf_deinit(&exchange.said);
		if (verdict != cases[i].verdict)
			fail_msg("case %zu, %s: verdict %d", i, cases[i].receiver->name, verdict);
	}
}

static void add_files(int dir, int first, int last)
{
	struct gprofiler_files *files = gprofiler_files_create(dir, 3);
	for (int second = first; second <= last; second++) {
		SCOPED(profile_release) struct profile *profile = make_profile("host=a");
		profile->end = SKETCH_START + second * SECOND;
		add_sample(profile, "app", "container=db", "main;!read", 2);
		add_sample(profile, "sh", NULL, "main", 1);
		assert_true(gprofiler_files_add(files, dir, profile, &(struct error){ 0 }));
	}
	gprofiler_files_destroy(files);
}

TEST(gprofilers_files_are_capped_across_runs_and_its_own_are_left)
{
	temp_folder_write("profile_2020-01-01T00:00:00.col", "# {\"containers\": []}\n");
	SCOPED(fd_release) int dir = open(".", O_RDONLY | O_CLOEXEC);
	add_files(dir, 1, 4);
	add_files(dir, 5, 5);
	assert_int_equal(temp_folder_count("profile_2026-01-02T03:04:0[345].*"), 6);
	assert_int_equal(temp_folder_count("profile_*"), 7);
	SCOPED(buf_deinit) struct buf text = { 0 };
	assert_true(file_read(dir, "last_profile.col", MIB, &text, &(struct error){ 0 }));
	assert_contains(buf_text(&text), "03:04:05.000\",\"containers\":[\"db\"]");
	assert_true(text_ends_with(buf_text(&text), "}\n0;;sh;main 1\n0;db;app;main;read_[k] 2\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_snapshot_without_samples_makes_no_request),
		cmocka_unit_test(no_profile_has_more_than_16000_samples),
		cmocka_unit_test(the_lightest_series_are_joined_and_totals_kept),
		cmocka_unit_test(processes_that_differ_only_in_passing_labels_are_one_series),
		cmocka_unit_test(labels_keep_within_pyroscopes_limits),
		cmocka_unit_test(pyroscope_gets_a_name_for_every_frame),
		cmocka_unit_test(opentelemetrys_names),
		cmocka_unit_test(each_receiver_has_its_rules_for_retries),
		cmocka_unit_test(gprofilers_files_are_capped_across_runs_and_its_own_are_left),
	};
	return cmocka_run_group_tests(tests, temp_folder_enter, temp_folder_leave);
}
