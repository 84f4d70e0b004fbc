// Counts and times calls, from probes on the first instruction of a function and on its exits.
// There is no uretprobe: that replaces the return address, which ends a process whose exception
// passes through the function, and cuts every stack that is taken meanwhile.
#include "bpf/calls_tallies.bpf.h"

#define MAX_DEPTH 8 // Of traced calls within one another. Deeper ones are not timed.
#define EVERY_STACK 16 // Calls of a tally in a second that all have theirs taken.
#define LONG_CALL MILLISECOND
#define ADDRESS_MASK ((1ULL << 52) - 1) // Above it, arm64 signs a return address.
#define TABLE SEC(".rodata") // Clang 14 describes small constants wrongly in BTF otherwise.

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// A call that has begun.
struct frame {
	struct tally_key key;
	__u64 sp, caller;
	__u64 began, nested;
	__u64 target; // Of its latest tail call.
	__u64 handle, source; // Arguments, for its role.
	__u8 role;
	bool counted, has_stack;
};

struct thread {
	// Containers that share a file see it on devices of their own, so one instruction may have
	// been probed as that of several libraries. These tell one call from its echoes.
	__u64 pc, sp, slots;
	__u64 depth;
	struct frame frames[MAX_DEPTH];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} call_threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, CALLS_MAX_PROBES);
	__type(key, __u64); // The cookie.
	__type(value, struct calls_probe);
} call_probes SEC(".maps");

// Where indirect tail calls lead, as cookies. Each is told to the agent, which probes its exits.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, CALLS_MAX_FUNCTIONS);
	__type(key, __u64);
	__type(value, __u8);
} call_targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
} call_news SEC(".maps");

#ifdef __TARGET_ARCH_x86
#define WORD(name) (__builtin_offsetof(struct saved_registers, name) / 8)
// By DWARF number, where in the kernel's struct pt_regs a register is.
static const __u8 places[32] TABLE = { WORD(ax),  WORD(dx),  WORD(cx),	WORD(bx),  WORD(si),
				       WORD(di),  WORD(bp),  WORD(sp),	WORD(r8),  WORD(r9),
				       WORD(r10), WORD(r11), WORD(r12), WORD(r13), WORD(r14),
				       WORD(r15), WORD(ip) };
static const __u8 arguments[4] TABLE = { 5, 4, 1, 2 };
#define PLACE(number) places[(number) % 32]
enum { SP = WORD(sp), PC = WORD(ip), RESULT = WORD(ax) };
#define CONTEXT pt_regs
#else
static const __u8 arguments[4] TABLE = { 0, 1, 2, 3 };
#define PLACE(number) ((number) % 32)
enum { LR = 30, SP = 31, PC = 32, RESULT = 0 };
#define CONTEXT user_pt_regs
#endif

// The verifier knows a global function's context by the name of its type.
struct CONTEXT {
	__u64 words[SP + 1];
};

static __always_inline __u64 read_register(const __u64 *ctx, __u8 number)
{
	__u64 value;
	bpf_probe_read_kernel(&value, sizeof(value), ctx + PLACE(number));
	return value;
}

// At a function's first instruction, or at an exit.
static __always_inline __u64 return_address(const __u64 *ctx)
{
#ifdef __TARGET_ARCH_x86
	__u64 address;
	bpf_probe_read_user(&address, sizeof(address), (const void *)ctx[SP]);
	return address;
#else
	return ctx[LR] & ADDRESS_MASK;
#endif
}

static __always_inline struct frame *innermost(struct thread *thread)
{
	__u64 index = thread->depth - 1;
	if (index >= MAX_DEPTH)
		return NULL;
	barrier_var(index);
	return &thread->frames[index % MAX_DEPTH];
}

// Forgets the calls that ended unseen, as by an exception, whose stack pointer was below `sp`.
static __always_inline struct frame *unwind_to(struct thread *thread, __u64 sp)
{
	for (int i = 0; i < MAX_DEPTH; i++) {
		struct frame *frame = innermost(thread);
		if (!frame || frame->sp >= sp)
			return frame;
		thread->depth--;
	}
	return NULL;
}

static __always_inline bool is_echo(struct thread *thread, const __u64 *ctx, __u32 slot)
{
	__u64 bit = 1ULL << slot % CALLS_MAX_LIBRARIES;
	bool echo = thread->pc == ctx[PC] && thread->sp == ctx[SP] && !(thread->slots & bit);
	thread->pc = ctx[PC];
	thread->sp = ctx[SP];
	thread->slots = echo ? thread->slots | bit : bit;
	return echo;
}

// The gaps between stacks are random, so that a loop cannot fall in step with them, and they grow
// with the calls of the past second.
static __always_inline bool wants_stack(struct tally *tally, __u64 now)
{
	if (now - tally->second > SECOND) {
		tally->recent = now - tally->second > 2 * SECOND ? 0 : tally->recent / 2;
		tally->skip = tally->skip < tally->recent ? tally->skip : 0;
		tally->second = now;
	}
	tally->recent++;
	if (tally->skip && tally->has_stack) {
		tally->skip--;
		return false;
	}
	__u32 mean = (tally->recent - 1) / EVERY_STACK;
	tally->skip = bpf_get_prandom_u32() % (2 * mean + 1);
	return true;
}

// Counts the start of a call or, with `ended`, its time. Returns as tally_draft() does, and so do
// its callers. Functions are global so that the verifier goes through each once.
__noinline int count_call(const struct tally_key *given, __u64 ended, __u64 nanoseconds)
{
	if (!given)
		return 0;
	struct tally_key key = *given; // Linux 6.1 takes no argument's memory as a map's key.
	__u64 now = bpf_ktime_get_ns();
	struct tally *tally = tally_find(&key, now);
	struct calls_counts own = { !ended, !!ended, nanoseconds };
	bool wanted = tally && (ended ? ended == CALLS_ENDED : wants_stack(tally, now));
	int kind =
		wanted ? tally_draft(tally, &key, ended ? CALLS_ENDED : CALLS_BEGAN, &own, now) : 0;
	if (!kind)
		counts_add(tally, &own);
	return kind;
}

static __always_inline int begin_call(__u64 *ctx, struct thread *thread, __u32 id)
{
	const struct calls_function *function = bpf_map_lookup_elem(&call_functions, &id);
	if (!function)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct tally_key key = { task->pid, id, return_address(ctx), ctx[SP] };
	struct frame *frame = NULL;
	if (thread) {
		frame = unwind_to(thread, ctx[SP]);
		if (frame && (frame->target != ctx[PC] || frame->caller != key.caller))
			unwind_to(thread, ctx[SP] + 1); // It is no tail call of that one's.
		else if (frame)
			frame->target = 0;
		frame = NULL;
		if (thread->depth < MAX_DEPTH) {
			thread->depth++;
			frame = innermost(thread);
		}
	}
	if (frame) {
		frame->sp = key.sp;
		frame->caller = key.caller;
		frame->nested = frame->target = 0;
		frame->role = function->role;
		frame->counted = function->counted;
	}
	if (function->role) {
		__u64 handle = read_register(ctx, arguments[function->handle % 4]);
		__u64 source = read_register(ctx, arguments[function->source % 4]);
		if (function->role == ROLE_LAUNCHES) {
			key.kernel = kernel_find(task, handle);
		} else if (function->role == ROLE_REGISTERS) {
			kernel_learn(task, ROLE_REGISTERS, handle, source);
		} else if (frame) {
			frame->handle = handle;
			frame->source = source;
		}
	}
	int drafted = function->counted ? count_call(&key, 0, 0) : 0;
	if (frame) {
		frame->key = key;
		frame->has_stack = drafted == CALLS_BEGAN;
		frame->began = bpf_ktime_get_ns();
	}
	return drafted;
}

static __always_inline int end_call(__u64 *ctx, struct thread *thread, struct frame *frame,
				    __u64 now)
{
	thread->depth--;
	if (frame->role >= ROLE_LOOKS_UP && (__u32)ctx[RESULT] == 0)
		kernel_learn(bpf_get_current_task_btf(), frame->role, frame->handle, frame->source);
	__u64 whole = now - frame->began, own = whole > frame->nested ? whole - frame->nested : 0;
	struct frame *outer = innermost(thread);
	if (outer)
		outer->nested += frame->counted ? whole : frame->nested;
	// The tally of a very long call has been forgotten, and its stack with it.
	bool needs_stack = frame->has_stack ? whole >= TALLY_IDLE : own >= LONG_CALL;
	__u64 ended = needs_stack ? CALLS_ENDED : CALLS_COUNTS;
	return frame->counted ? count_call(&frame->key, ended, own) : 0;
}

// With tail calls, several end at once. Only one of them can get the draft.
static __always_inline int end_calls(__u64 *ctx, struct thread *thread)
{
	__u64 caller = return_address(ctx), now = bpf_ktime_get_ns();
	int drafted = 0;
	for (int i = 0; i < MAX_DEPTH; i++) {
		struct frame *frame = innermost(thread);
		if (!frame || frame->sp != ctx[SP] || frame->caller != caller)
			break;
		drafted |= end_call(ctx, thread, frame, now);
	}
	return drafted;
}

static __always_inline void follow_jump(__u64 *ctx, struct frame *frame,
					const struct calls_probe *probe, __u64 cookie)
{
	__u64 base = probe->base == CALLS_EXIT_PC ? ctx[PC] : read_register(ctx, probe->base);
	__u64 target = base + probe->displacement;
	if (probe->exit == CALLS_EXIT_LOADED_JUMP)
		bpf_probe_read_user(&target, sizeof(target), (const void *)target);
	frame->target = target;
	__u64 news = cookie + (target - ctx[PC]);
	__u8 told = true;
	if (target - ctx[PC] + (cookie & CALLS_ADDRESS_MASK) <= CALLS_ADDRESS_MASK &&
	    !bpf_map_lookup_elem(&call_targets, &news) &&
	    bpf_ringbuf_output(&call_news, &news, sizeof(news), 0) == 0)
		bpf_map_update_elem(&call_targets, &news, &told, BPF_ANY);
}

__noinline int take_probe(struct CONTEXT *registers)
{
	__u64 *ctx = (void *)registers, cookie = bpf_get_attach_cookie(ctx);
	const struct calls_probe *probe = bpf_map_lookup_elem(&call_probes, &cookie);
	if (!probe)
		return 0;
	struct thread *thread =
		bpf_task_storage_get(&call_threads, bpf_get_current_task_btf(), NULL,
				     probe->function ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
	int drafted = 0;
	if (probe->function && !(thread && is_echo(thread, ctx, probe->slot)))
		drafted = begin_call(ctx, thread, probe->function);
	struct frame *frame = thread && probe->exit ? unwind_to(thread, ctx[SP]) : NULL;
	if (!frame || frame->sp != ctx[SP])
		return drafted;
	if (probe->exit == CALLS_EXIT_RETURN)
		return drafted | end_calls(ctx, thread);
	follow_jump(ctx, frame, probe, cookie);
	return drafted;
}

__noinline int add_stacks(struct CONTEXT *ctx)
{
	struct draft *draft = this_draft();
	return draft && capture_stacks(ctx, bpf_get_current_task_btf(), draft, 0);
}

// The call's clock starts anew, so that taking its stack is no part of its time.
__noinline int send_record(struct CONTEXT *ctx, int kind)
{
	tally_send(ctx);
	struct thread *thread =
		bpf_task_storage_get(&call_threads, bpf_get_current_task_btf(), NULL, 0);
	struct frame *frame = thread && kind == CALLS_BEGAN ? innermost(thread) : NULL;
	if (frame && frame->sp == ctx->words[SP])
		frame->began = bpf_ktime_get_ns();
	return 0;
}

// The steps do not call one another, since their frames together would pass BPF's 512 bytes.
SEC("uprobe")
int perfsnap_call(struct CONTEXT *ctx)
{
	int drafted = take_probe(ctx);
	if (drafted && drafted != CALLS_COUNTS)
		add_stacks(ctx);
	if (drafted)
		send_record(ctx, drafted);
	return 0;
}

// It is attached to nothing. The agent runs it, with the number of a round.
SEC("raw_tp")
int perfsnap_flush(struct bpf_raw_tracepoint_args *ctx)
{
	return tallies_flush(ctx, ctx->args[0]);
}
