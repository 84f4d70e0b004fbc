// burn [SECONDS]: spends 70% of that much CPU time in burn_most() and 30% in burn_rest(), then
// prints the nanoseconds that it used. With no argument it goes on until it is killed.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static long long cpu_time(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((always_inline)) static inline void spin(long long nanoseconds)
{
	for (long long end = cpu_time() + nanoseconds; cpu_time() < end;)
		for (int i = 0; i < 50000; i++)
			sink++;
}

__attribute__((noinline)) static void burn_most(void)
{
	spin(7 * 2300000LL);
}

__attribute__((noinline)) static void burn_rest(void)
{
	spin(3 * 2300000LL);
}

int main(int argc, char **argv)
{
	while (argc < 2 || (double)cpu_time() < strtod(argv[1], NULL) * 1e9) {
		burn_most();
		burn_rest();
	}
	printf("%lld\n", cpu_time());
	return 0;
}
