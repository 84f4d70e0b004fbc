// Spins for a while in each kind of place that an unwinder has to cross.

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define ESCAPE(pointer) __asm__ volatile("" ::"r"(pointer) : "memory")

// What a JIT compiler might make: it keeps a frame record, and calls its argument.
static const unsigned char generated[] = {
#ifdef __x86_64__
	0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3,
#else
	0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x00, 0x91, 0x00, 0x00,
	0x3f, 0xd6, 0xfd, 0x7b, 0xc1, 0xa8, 0xc0, 0x03, 0x5f, 0xd6,
#endif
};

static volatile long sink;

APART static void spin(void)
{
	for (long i = 0; i < 1000000; i++)
		sink = sink * 3 + i;
}

APART static void repeat(void (*work)(void))
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
		work();
}

APART static void in_vdso(void)
{
	struct timespec now;
	for (int i = 0; i < 10000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

APART static void in_kernel(void)
{
	static char bytes[1 << 20];
	int fd = open("/dev/urandom", O_RDONLY);
	sink = read(fd, bytes, sizeof(bytes));
	sink = close(fd);
}

APART static void on_signal(int number)
{
	spin();
	sink = number;
}

APART static void in_handler(void)
{
	sink = raise(SIGUSR1);
}

APART static void on_other_stack(int number)
{
	spin();
	sink = -number;
}

APART static void in_handler_on_other_stack(void)
{
	sink = raise(SIGUSR2);
}

static void (*call_through)(void (*)(void));

APART static void in_generated_code(void)
{
	call_through(spin);
	sink++;
}

APART static void descend(int kib) // NOLINT(misc-no-recursion)
{
	char room[1000];
	if (kib)
		descend(kib - 1);
	else
		spin();
	ESCAPE(room);
}

APART static void too_deep(void)
{
	descend(40);
	sink++;
}

APART static void *in_thread(void *unused)
{
	repeat(spin);
	ESCAPE(unused);
	return NULL;
}

int main(void)
{
	static char other_stack[1 << 16];
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	sigaction(SIGUSR2,
		  &(struct sigaction){ .sa_handler = on_other_stack, .sa_flags = SA_ONSTACK },
		  NULL);
	char *code = mmap(NULL, sizeof(generated), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, generated, sizeof(generated));
	__builtin___clear_cache(code, code + sizeof(generated));
	call_through = (void (*)(void (*)(void)))code;

	repeat(in_vdso);
	repeat(in_kernel);
	repeat(in_handler);
	repeat(in_handler_on_other_stack);
	repeat(in_generated_code);
	repeat(too_deep);
	pthread_t thread;
	pthread_create(&thread, NULL, in_thread, NULL);
	return pthread_join(thread, NULL);
}
