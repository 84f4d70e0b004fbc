// Takes the stacks of threads that are waiting now and have no WAITS_BEGIN yet. It wakes none.
#define READS_OTHER_TASKS
#include "bpf/cgroup.bpf.h"
#include "bpf/waits.bpf.h"

#define LOCK_WRITERS 0x7 // Of a semaphore's count: it is held for writing, or is waited for.
#define RING_BYTES (1 << 19)

struct waits_order order SEC(WAITS_ORDER_SECTION);

// The loader empties it after each thread.
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} swept SEC(".maps");

struct rw_semaphore {
	struct {
		__s64 counter;
	} RELOCATED count;
} RELOCATED;

struct mm_struct___locked {
	struct rw_semaphore mmap_lock;
} RELOCATED;

// Descriptions of an interpreter's code come first, and must leave room for the wait itself.
static __always_inline long record_send(__attribute__((unused)) void *ctx, void *record, __u64 size)
{
	if (((struct assist_head *)record)->kind != WAITS_BEGIN &&
	    bpf_ringbuf_query(&swept, BPF_RB_AVAIL_DATA) > RING_BYTES / 2)
		return -1;
	return bpf_ringbuf_output(&swept, record, size, BPF_RB_NO_WAKEUP);
}

// Reading it would then wait too, perhaps for as long as the job is hung.
static __always_inline bool memory_is_locked(struct task_struct *task)
{
	struct mm_struct___locked *mm = (void *)task->mm;
	return bpf_core_field_exists(mm->mmap_lock.count.counter) &&
	       BPF_CORE_READ(mm, mmap_lock.count.counter) & LOCK_WRITERS;
}

static __always_inline void capture_without_memory(void *ctx, struct task_struct *task,
						   struct draft *draft)
{
	__u64 start = section_begin(draft, ASSIST_CHAIN);
	add_kernel_chain(ctx, task, draft, 0);
	section_end(draft, start);
	start = section_begin(draft, ASSIST_REGISTERS);
	draft_add_word(draft, REGISTER_MASK);
	if (registers_read(task, draft_end(draft))) {
		draft->size += sizeof(struct registers);
		section_end(draft, start);
	} else {
		draft->size = start;
	}
}

SEC("iter.s/task")
int perfsnap_sweep(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct thread *thread = task ? bpf_task_storage_get(&threads, task, 0, 0) : NULL;
	if (!thread)
		return 0;
	__u64 began = thread->wait.began;
	if (!began || began > order.before || is_running(task) ||
	    (thread->announced == began && thread->round == order.round))
		return 0;
	struct waits_swept out = { 0 };
	bool locked = memory_is_locked(task);
	if (locked && !order.last_pass) {
		bpf_seq_write(ctx->meta->seq, &out, sizeof(out));
		return 0;
	}
	struct draft *draft = draft_begin(WAITS_BEGIN, 0);
	if (!draft)
		return 0;
	struct waits_record *wait = add_wait(draft, task, &thread->wait);
	out = (struct waits_swept){ began, cgroup_of(task), wait->pid, wait->tid };
	if (locked)
		capture_without_memory(ctx, task, draft);
	else
		capture_stacks(ctx, task, draft, 0);
	// If the thread has run meanwhile, that was not this wait's stack.
	volatile __u64 *current = &thread->wait.began;
	if (*current == began) {
		*(volatile __u64 *)&thread->announced = began;
		thread->round = order.round;
		if (*current == began)
			draft_send(ctx, draft);
	}
	bpf_seq_write(ctx->meta->seq, &out, sizeof(out));
	return 0;
}
