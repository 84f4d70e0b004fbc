// Waits in known ways, and prints "NAME NANOSECONDS" for how long each took by its own clock.
//
//   second N   N times, sleeps 300 ms in nap(), and waits 200 ms in take_lock() for thread "holder"
//   storm MS   trades bytes with a second thread in serve() and call(), and each 250 ms, stalls for
//              40 ms in stall(), at the same system call as call()
//   spin MS    computes in spin()
//   hang       says "ready", and waits for its standard input in hang(), and in a second thread too
//   beside F   the same in one thread, on a stack with the file F mapped just above it
//   written F  the same, with a page written to that is further up in the mapping
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define MS 1000000LL
#define NAMED __attribute__((noinline)) static

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];

static long long read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static long long now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

static void rest(long long ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * MS }, NULL);
}

static void put(int fd, char byte)
{
	if (write(fd, &byte, 1) != 1)
		exit(1);
}

static char get(int fd)
{
	char byte;
	return read(fd, &byte, 1) == 1 ? byte : 0;
}

NAMED long long nap(void)
{
	long long start = now();
	rest(300);
	return now() - start;
}

NAMED long long take_lock(void)
{
	long long start = now();
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	return now() - start;
}

NAMED void *hold_lock(void *unused)
{
	pthread_setname_np(pthread_self(), "holder");
	while (get(there[0])) {
		pthread_mutex_lock(&lock);
		put(back[1], 1);
		rest(200);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

NAMED void spin(long long until)
{
	while (now() < until)
		continue;
}

static void seconds(long long count)
{
	pthread_create(&(pthread_t){ 0 }, NULL, hold_lock, NULL);
	long long napped = 0, locked = 0;
	while (count--) {
		long long end = now() + 1000 * MS;
		napped += nap();
		put(there[1], 1);
		get(back[0]);
		locked += take_lock();
		spin(end - 480 * MS);
		rest(end > now() ? (end - now()) / MS : 0);
	}
	printf("nap %lld\ntake_lock %lld\n", napped, locked);
}

NAMED void *serve(void *unused)
{
	for (char byte; (byte = get(there[0])); put(back[1], 1))
		if (byte == 's')
			rest(40);
	return unused;
}

NAMED void call(void)
{
	put(there[1], 'c');
	get(back[0]);
}

NAMED long long stall(void)
{
	long long start = now(), cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
	put(there[1], 's');
	get(back[0]);
	return now() - start - (read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu);
}

static void storm(long long ms)
{
	pthread_create(&(pthread_t){ 0 }, NULL, serve, NULL);
	long long start = now(), cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
	long long stalled = 0, stalls = 0, calls = 0;
	for (; now() < start + ms * MS; stalls++) {
		for (long long next = now() + 250 * MS; now() < next; calls++)
			call();
		stalled += stall();
	}
	long long off = now() - start - (read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu);
	printf("off %lld\nstall %lld\nstalls %lld\ncalls %lld\n", off, stalled, stalls, calls);
}

NAMED void *hang(void *unused)
{
	return get(STDIN_FILENO) ? NULL : unused;
}

static void hang_when_ready(void)
{
	puts("ready");
	fflush(stdout);
	hang(NULL);
	exit(0);
}

static void hang_beside(const char *path, int protection)
{
	static ucontext_t context;
	size_t size = 1 << 16;
	char *stack =
		mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = open(path, O_RDONLY);
	if (mmap(stack + size, size, protection, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED)
		exit(1);
	if (protection & PROT_WRITE) {
		madvise(stack + size, size, MADV_RANDOM); // Nothing else is read with it.
		stack[2 * size - 1] = 1;
	}
	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
	makecontext(&context, hang_when_ready, 0);
	setcontext(&context);
}

int main(int argc, char **argv)
{
	long long amount = argc > 2 ? strtoll(argv[2], NULL, 10) : 0, start = now();
	if (argc < 2 || pipe(there) < 0 || pipe(back) < 0)
		return 2;
	if (strcmp(argv[1], "second") == 0) {
		seconds(amount);
	} else if (strcmp(argv[1], "storm") == 0) {
		storm(amount);
	} else if (strcmp(argv[1], "spin") == 0) {
		long long cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
		spin(start + amount * MS);
		printf("off %lld\n", now() - start - (read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu));
	} else if (strcmp(argv[1], "beside") == 0 && argc > 2) {
		hang_beside(argv[2], PROT_READ);
	} else if (strcmp(argv[1], "written") == 0 && argc > 2) {
		hang_beside(argv[2], PROT_READ | PROT_WRITE);
	} else {
		pthread_create(&(pthread_t){ 0 }, NULL, hang, NULL);
		hang_when_ready();
	}
	return 0;
}
