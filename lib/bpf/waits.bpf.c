// Times every wait of the watched threads, and records some of them. See docs/off-cpu.md.
//
// While a thread waits seldom and the budget lasts, its waits are followed: the stacks are taken as
// each begins. Any other wait is sampled when it ends, by its length. Which of the two applies is
// settled before the length is known, so totals are unbiased.
#include "bpf/scheduler.bpf.h"

#define MILLISECOND 1000000ULL
#define FOLLOW_BURST 8 // Waits of one thread.
#define HALVING_BYTES (4 * WAITS_LEAST_COST) // Of debt, for each halving of a lane's chances.
#define MAX_HALVINGS 24

// Waits compete only with those of like length, so a storm of short ones hides no stall.
// Nor do the many delays of an overloaded CPU hide sleeps.
enum lane { LANE_FOLLOWED, LANE_TO_4MS, LANE_DELAYS, LANE_TO_64MS, LANE_TO_1S, LANE_LONGER };

const volatile struct waits_settings limits SEC(WAITS_SETTINGS_SECTION);

// When each lane of this CPU will have paid for its records.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, WAITS_LANES);
	__type(key, __u32);
	__type(value, __u64);
} lanes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); // The loader sets it.
	__type(key, __u32);
	__type(value, __u32);
} pids SEC(".maps");

// A task's memory can be read only while it is current, which a thread whose wait is ending is not
// yet. Writing to one of these events raises an interrupt, which waits until the switch is over.
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} bells SEC(".maps");

static __always_inline __u64 roll(struct thread *thread) // 32 random bits.
{
	thread->random = thread->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return thread->random >> 32;
}

static __always_inline __u64 debt_of(__u32 lane, __u64 now)
{
	__u64 *paid = bpf_map_lookup_elem(&lanes, &lane);
	return paid && *paid > now + limits.grace ? *paid - now - limits.grace : 0;
}

static __always_inline void charge(__u32 lane, __u64 now, __u64 bytes)
{
	__u64 *paid = bpf_map_lookup_elem(&lanes, &lane);
	if (paid)
		*paid = (*paid > now ? *paid : now) +
			(bytes > WAITS_LEAST_COST ? bytes : WAITS_LEAST_COST) * limits.byte_time;
}

static __always_inline __u32 lane_of(__u64 length, bool delay)
{
	if (delay && length >= 4 * MILLISECOND)
		return LANE_DELAYS;
	return length < 4 * MILLISECOND	     ? LANE_TO_4MS
	       : length < 64 * MILLISECOND   ? LANE_TO_64MS
	       : length < 1024 * MILLISECOND ? LANE_TO_1S
					     : LANE_LONGER;
}

// Within a lane too, a wait that is twice as long as another is twice as likely to be kept.
static __always_inline __u64 halvings_for(__u64 length, __u32 lane, __u64 now)
{
	__u64 step = HALVING_BYTES * limits.byte_time;
	__u64 halvings = (debt_of(lane, now) + step - 1) / step;
	__u64 shortest = (4 * MILLISECOND) << 4 * (lane > LANE_TO_64MS ? lane - LANE_TO_64MS : 0);
	__u64 times = length / (shortest > limits.period ? shortest : limits.period);
	__u64 spared = times >= 8 ? 3 : times >= 4 ? 2 : times >= 2;
	halvings = halvings > spared ? halvings - spared : 0;
	return halvings < MAX_HALVINGS ? halvings : MAX_HALVINGS;
}

// Returns n one time in n, and otherwise 0.
static __always_inline __u64 choose(struct thread *thread, __u64 length, bool delay, __u64 now)
{
	if (length <= thread->draw)
		return 0;
	__u64 n = (limits.period + length - 1) / length;
	if (thread->draw * n >= limits.period)
		return 0;
	__u32 lane = lane_of(length, delay);
	__u64 halvings = halvings_for(length, lane, now);
	if (roll(thread) >> (32 - halvings))
		return 0;
	thread->lane = thread->lane > lane ? thread->lane : lane;
	return n << halvings;
}

static __always_inline void send_bare(void *ctx, struct task_struct *task, __u16 kind,
				      const struct waits_record *wait, __u64 began)
{
	struct draft *draft = draft_begin(kind, 0);
	if (!draft)
		return;
	add_wait(draft, task, wait)->began = began;
	draft_send(ctx, draft);
}

// For the current task.
static __always_inline bool send_with_stacks(void *ctx, struct task_struct *task, __u16 kind,
					     const struct thread *thread, __u64 began, __u64 now)
{
	struct draft *draft = draft_begin(kind, 0);
	if (!draft)
		return false;
	add_wait(draft, task, &thread->wait)->began = began;
	capture_stacks(ctx, task, draft, 0);
	charge(thread->lane, now, draft->size);
	return draft_send(ctx, draft) == 0;
}

static __always_inline void open_wait(struct task_struct *task, struct thread *thread,
				      unsigned state, __u64 now)
{
	thread->draw = roll(thread) * limits.period >> 32;
	thread->wait.woken = state ? 0 : now;
	thread->wait.flags = sleep_flags(state);
	thread->wait.waker_pid = 0;
	if (!state)
		note_throttling(task, thread);
	barrier(); // Other CPUs take `began` to mean that the rest is set.
	thread->wait.began = now;
}

static __always_inline void follow(void *ctx, struct task_struct *task, struct thread *thread,
				   __u64 now)
{
	thread->follow_paid =
		(thread->follow_paid > now ? thread->follow_paid : now) + limits.follow_every;
	thread->lane = LANE_FOLLOWED;
	if (debt_of(LANE_FOLLOWED, now))
		return;
	thread->announced = now; // First, so that a waker on another CPU leaves its name.
	if (!send_with_stacks(ctx, task, WAITS_BEGIN, thread, now, now))
		thread->announced = 0;
}

static __always_inline void switch_out(void *ctx, struct task_struct *task, struct thread *thread,
				       unsigned state, __u64 now)
{
	if (thread->owed) { // The interrupt never came.
		charge(thread->lane, now, 0);
		send_bare(ctx, task, WAITS_WHOLE, &thread->wait, thread->owed);
		thread->owed = 0;
	}
	if (task->flags & PF_EXITING)
		return;
	open_wait(task, thread, state, now);
	if (thread->follow_paid < now + FOLLOW_BURST * limits.follow_every)
		follow(ctx, task, thread, now);
}

static __always_inline void switch_in(void *ctx, struct task_struct *task, struct thread *thread,
				      __u64 now)
{
	struct waits_record *wait = &thread->wait;
	__u64 began = wait->began;
	wait->began = 0;
	barrier();
	bool announced = thread->announced == began;
	if (!began || (now - began <= thread->draw && !announced) || now < began)
		return;
	// A thread that was woken before it had left the CPU did not sleep.
	if (wait->woken < began || wait->woken > now) {
		wait->woken = began;
		thread->queue = 0;
	}
	wait->ended = now;
	wait->throttled = throttled_part(task, thread, now - wait->woken);
	if (announced) {
		send_bare(ctx, task, WAITS_END, wait, began);
		return;
	}
	thread->lane = 0;
	wait->sleeps = choose(thread, wait->woken - began, false, now);
	wait->delays = choose(thread, now - wait->woken, true, now);
	if (!wait->sleeps && !wait->delays)
		return;
	__u32 nothing = 0;
	if (bpf_perf_event_output(ctx, &bells, BPF_F_CURRENT_CPU, &nothing, sizeof(nothing)) == 0) {
		thread->owed = began;
		return;
	}
	charge(thread->lane, now, 0);
	send_bare(ctx, task, WAITS_WHOLE, wait, began);
}

SEC("tp_btf/sched_switch")
int perfsnap_switch(__u64 *ctx)
{
	struct task_struct *prev = (void *)ctx[1], *next = (void *)ctx[2];
	bool preempted = ctx[0];
	unsigned state = ctx[3];
	struct thread *leaving = prev->pid ? bpf_task_storage_get(&threads, prev, 0, 0) : NULL;
	struct thread *coming = next->pid ? bpf_task_storage_get(&threads, next, 0, 0) : NULL;
	barrier_var(leaving);
	if (!leaving) {
		if (coming)
			switch_in(ctx, next, coming, bpf_ktime_get_ns());
		return 0;
	}
	__u64 now = bpf_ktime_get_ns();
	if (coming)
		switch_in(ctx, next, coming, now);
	switch_out(ctx, prev, leaving, preempted ? 0 : state, now);
	return 0;
}

SEC("tp_btf/sched_waking")
int perfsnap_waking(__u64 *ctx)
{
	struct task_struct *task = (void *)ctx[0];
	struct thread *thread = bpf_task_storage_get(&threads, task, 0, 0);
	if (!thread || !thread->wait.began || thread->wait.woken)
		return 0;
	__u64 began = thread->wait.began, now = bpf_ktime_get_ns();
	if (now - began > thread->draw || thread->announced == began)
		note_waker(ctx, &thread->wait);
	if (!kernel_throttles_tasks())
		note_throttling(task, thread);
	thread->wait.woken = now;
	return 0;
}

#ifdef __TARGET_ARCH_x86
SEC("tp_btf/irq_work_entry")
#else
SEC("tp_btf/ipi_entry")
#endif
int perfsnap_resumed(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = bpf_task_storage_get(&threads, task, 0, 0);
	if (!thread || !thread->owed)
		return 0;
	send_with_stacks(ctx, task, WAITS_WHOLE, thread, thread->owed, thread->wait.ended);
	thread->owed = 0;
	return 0;
}

// The one place that says who is watched, apart from what the watched go on to start.
static __always_inline bool is_chosen(struct task_struct *task)
{
	__u32 pid = task_pid(task), everyone = WAITS_EVERYONE;
	return pid && (bpf_map_lookup_elem(&pids, &everyone) || bpf_map_lookup_elem(&pids, &pid));
}

static __always_inline void watch(struct task_struct *task, bool is_new)
{
	if (task->flags & (PF_KTHREAD | PF_EXITING))
		return;
	struct thread *thread =
		bpf_task_storage_get(&threads, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		return;
	thread->random = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
	unsigned state = is_new ? 0 : scheduled(task)->__state;
	__u64 now = bpf_ktime_get_ns();
	if (!thread->wait.began && !is_running(task))
		open_wait(task, thread, state & TASK_WAKING ? 0 : state, now);
}

SEC("tp_btf/sched_process_fork")
int perfsnap_fork(__u64 *ctx)
{
	struct task_struct *parent = (void *)ctx[0], *child = (void *)ctx[1];
	if (bpf_task_storage_get(&threads, parent, 0, 0) || is_chosen(parent) || is_chosen(child))
		watch(child, true);
	return 0;
}

SEC("iter/task")
int perfsnap_enrol(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (task && !bpf_task_storage_get(&threads, task, 0, 0) && is_chosen(task))
		watch(task, false);
	return 0;
}
