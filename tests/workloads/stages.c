// Spins in stage_a(), stage_b(), stage_c() or between_stages(), as the last byte of its input says;
// on "-" it rests. It answers each byte with the nanoseconds of CPU time that it has used.
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

#define STAGE(name, step)                                       \
	__attribute__((noinline)) static void name(void)        \
	{                                                       \
		struct pollfd input = { STDIN_FILENO, POLLIN }; \
		while (poll(&input, 1, 0) == 0)                 \
			for (int i = 0; i < 100000; i++)        \
				sink += (step);                 \
	}

STAGE(stage_a, 1)
STAGE(stage_b, 2)
STAGE(stage_c, 3)
STAGE(between_stages, 4)

int main(void)
{
	for (char order; read(STDIN_FILENO, &order, 1) == 1;) {
		struct timespec used;
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
		printf("%lld\n", used.tv_sec * 1000000000LL + used.tv_nsec);
		fflush(stdout);
		if (order == 'a')
			stage_a();
		else if (order == 'b')
			stage_b();
		else if (order == 'c')
			stage_c();
		else if (order != '-')
			between_stages();
	}
	return 0;
}
