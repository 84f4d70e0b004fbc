// Takes page faults in one function and CPU time in another. It prints how many faults it took.

#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#define BYTES (1 << 20) // Too few for a huge page.

static volatile long sink;

__attribute__((noinline)) static void touch_pages(void)
{
	volatile char *pages =
		mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (long at = 0; at < BYTES; at += 4096)
		pages[at] = 1;
	munmap((void *)pages, BYTES);
}

__attribute__((noinline)) static void compute(void)
{
	for (long i = 0; i < 300000; i++)
		sink = sink * 3 + i;
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC) {
		touch_pages();
		compute();
	}
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	printf("%ld\n", usage.ru_minflt);
	return 0;
}
