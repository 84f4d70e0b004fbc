// maze SECONDS: spends that much CPU time at the ends of random paths, so that nearly every sample
// has a stack of its own.
#include <stdlib.h>
#include <time.h>

#define DEPTH 60

static volatile unsigned long sink;
static void (*volatile turns[2])(unsigned long path, int left);

#define TURN(name, step)                                                         \
	__attribute__((noinline)) static void name(unsigned long path, int left) \
	{                                                                        \
		if (left)                                                        \
			turns[path & 1](path >> 1, left - 1);                    \
		for (int i = 0; i < (left ? 1 : 5000); i++)                      \
			sink += (step);                                          \
	}
TURN(turn_left, 1)
TURN(turn_right, 2)

int main(int argc, char **argv)
{
	turns[0] = turn_left;
	turns[1] = turn_right;
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
	while ((double)clock() < seconds * CLOCKS_PER_SEC)
		for (int i = 0; i < 100; i++)
			turn_left((unsigned long)random() << 31 | (unsigned long)random(), DEPTH);
	return 0;
}
