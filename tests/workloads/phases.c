// Each line of input names phases, such as "abc", which it runs back to back, each for 200 ms of
// CPU time in phase_a(), phase_b() or phase_c(). It answers with the Unix nanoseconds of their
// edges.
#include <stdio.h>
#include <time.h>

#define PHASE_NS 200000000LL

static volatile unsigned long sink;

static long long read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((always_inline)) static inline void spin(unsigned long step)
{
	for (long long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + PHASE_NS;
	     read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int i = 0; i < 50000; i++)
			sink += step;
}

__attribute__((noinline)) static void phase_a(void)
{
	spin(1);
}

__attribute__((noinline)) static void phase_b(void)
{
	spin(2);
}

__attribute__((noinline)) static void phase_c(void)
{
	spin(3);
}

int main(void)
{
	for (char line[64]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
		for (const char *at = line; *at >= 'a' && *at <= 'c'; at++) {
			printf("%lld ", read_clock(CLOCK_REALTIME));
			(*at == 'a' ? phase_a : *at == 'b' ? phase_b : phase_c)();
		}
		printf("%lld\n", read_clock(CLOCK_REALTIME));
	}
	return 0;
}
