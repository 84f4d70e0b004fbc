// Code with frames of every shape, stepped from each kind of root.

#include <alloca.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "stepper.h"

#define APART __attribute__((noinline))
#define ESCAPE(pointer) __asm__ volatile("" ::"r"(pointer) : "memory")

static volatile long sink = 3;
static const void *main_top;
static char other_stack[1 << 18] __attribute__((aligned(4096)));

APART static long leaf(long x)
{
	return x * sink + 1;
}

APART static long saves_registers(long x)
{
	long a = leaf(x), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e);
	return leaf(f) ^ a ^ b * c ^ d * e ^ f * x;
}

APART static long tail_calls(long x)
{
	return saves_registers(x + 1);
}

APART static long grows(long size)
{
	ESCAPE(alloca(size));
	return tail_calls(size) + size;
}

APART static long realigns(long size)
{
	char aligned[64] __attribute__((aligned(64)));
	ESCAPE(aligned);
	ESCAPE(alloca(size));
	return grows(size) + size;
}

APART static long is_large(long x)
{
	char room[5000];
	ESCAPE(room);
	return x ? realigns(x) + 1 : 0;
}

APART static void few_frames(void)
{
	sink = saves_registers(1) & 3;
}

static int compare(const void *a, const void *b)
{
	return leaf(*(const int *)a) > leaf(*(const int *)b);
}

static int in_clone(void *unused)
{
	(void)unused;
	few_frames();
	return 0;
}

#ifdef WITH_OPENSSL
// Its assembly keeps the old stack pointer in a slot of the new frame.
int SHA512_Init(void *state);
int SHA512_Update(void *state, const void *data, size_t size);
// And this keeps it in a scratch register, across a call.
void *EVP_CIPHER_CTX_new(void), *EVP_aes_128_gcm(void);
int EVP_EncryptInit(void *context, const void *cipher, const void *key, const void *iv);
int EVP_EncryptUpdate(void *context, void *out, int *out_size, const void *in, int size);
int OPENSSL_init_crypto(uint64_t options, const void *settings);
static void *cipher;
#endif

APART static void vforks(void)
{
#ifdef __x86_64__ // On arm64 the two would share their breakpoints.
	if (!vfork()) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
		_exit(0);
	wait(NULL);
#endif
	sink = 3;
}

APART static void many_frames(void)
{
	int numbers[] = { 3, 1, 2 };
	struct timespec now;
	is_large(sink);
	qsort(numbers, 3, sizeof(*numbers), compare); // Each first call goes through the resolver.
	clock_gettime(CLOCK_MONOTONIC, &now);
#ifdef WITH_OPENSSL
	uint64_t state[32];
	SHA512_Init(state);
	SHA512_Update(state, other_stack, 512);
	EVP_EncryptUpdate(cipher, other_stack, numbers, other_stack, 512);
#endif
	clone(in_clone, stepper_child_stack + sizeof(stepper_child_stack), SIGCHLD, NULL);
	wait(NULL);
	vforks();
	sink = 3;
}

APART static void on_signal(int number)
{
	step_through("signal", few_frames, main_top);
	sink = number;
}

#ifdef __aarch64__
// As in the kernel's vdso, which has no table for it. qemu-user's own is in no file.
__asm__(".text; nop; .type trampoline, %function; trampoline: mov x8, #139; svc 0; brk 0");
void trampoline(void);
#endif

APART static void is_interrupted(void)
{
#ifdef __aarch64__
	const uintptr_t action[] = { (uintptr_t)on_signal, 0x04000000, (uintptr_t)trampoline, 0 };
	syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8);
#else
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
#endif
	kill(getpid(), SIGUSR1);
	sink = 3;
}

APART static void *in_thread(void *scene)
{
	step_through(scene, few_frames, other_stack + sizeof(other_stack));
	return NULL;
}

APART static void in_context(void)
{
	step_through("context", few_frames, other_stack + sizeof(other_stack));
	sink = 3;
}

// The dynamic linker calls this before it jumps to the program.
APART static void before_start(int argc, char **argv, char **environment)
{
	(void)environment;
	main_top = argv + argc;
	stepper_start();
	step_through("preinit", few_frames, main_top);
	sink = 3;
}
__attribute__((section(".preinit_array"), used)) static void (*preinit)(int, char **,
									char **) = before_start;

APART static void leaves(void)
{
	exit(0); // By way of the C runtime's stubs, which have no tables.
}

int main(void)
{
#ifdef WITH_OPENSSL
	OPENSSL_init_crypto(0x80000, NULL); // No cleanup at exit, which is a long way to step.
	cipher = EVP_CIPHER_CTX_new();
	EVP_EncryptInit(cipher, EVP_aes_128_gcm(), other_stack, other_stack);
#endif
	step_through("main", many_frames, main_top);
	is_interrupted();

	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, other_stack, sizeof(other_stack));
	pthread_create(&thread, &attributes, in_thread, "thread");
	pthread_join(thread, NULL);

	static ucontext_t here, there;
	getcontext(&there);
	there.uc_stack = (stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) };
	there.uc_link = &here;
	makecontext(&there, in_context, 0);
	swapcontext(&here, &there);

	step_through("exit", leaves, main_top);
	return 1;
}
