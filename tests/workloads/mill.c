// Does a fixed amount of work in stages that all run the same kind of loop, so that a busy machine
// slows them alike. With -DREGRESSED, the inlined polish() does 15% more for finish().
#include <stdint.h>
#include <stdlib.h>

#ifdef REGRESSED
#define POLISHES 4650
#else
#define POLISHES 4000
#endif

#define INLINED static inline __attribute__((always_inline))
#define CALLED static __attribute__((noinline))

static volatile uint64_t sink = 1;

// Each step waits for the one before, so neither alignment nor a busy sibling thread matters much.
#define WORK(steps)                                 \
	do {                                        \
		uint64_t value = sink;              \
		for (int i = 0; i < (steps); i++)   \
			value *= value * value | 1; \
		sink = value;                       \
	} while (0)

INLINED void polish(int steps)
{
	WORK(steps);
}

CALLED void cut(void)
{
	WORK(2000);
}

CALLED void drill(void)
{
	WORK(1500);
	polish(300);
}

CALLED void finish(void)
{
	WORK(1200);
	polish(POLISHES);
}

CALLED void pack(void)
{
	WORK(1800);
}

CALLED void make_one(void)
{
	cut();
	drill();
	finish();
	pack();
	WORK(1000);
}

int main(int argc, char **argv)
{
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
		make_one();
	return 0;
}
