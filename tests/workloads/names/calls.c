// Spins in leaf(), inlined into middle(), inlined into hot(). Tests find lines by their comments.
// It needs no C library, so that it can be built for any machine.
volatile long counter;

static inline __attribute__((always_inline)) void leaf(long step) // leaf starts
{
	counter += step; // leaf works
}

static inline __attribute__((always_inline)) void middle(long step) // middle starts
{
	for (int i = 0; i < 1000; i++)
		leaf(step); // middle calls
}

static __attribute__((noinline)) void hot(long rounds, long step) // hot starts
{
	while (rounds--)
		middle(step); // hot calls
}

#define TIMES_8(code) code code code code code code code code

void discarded(void);

// Once it is discarded its DWARF starts at 0, and it is long enough to reach over the real code.
void discarded(void)
{
	TIMES_8(TIMES_8(TIMES_8(leaf(3); leaf(5); leaf(7); leaf(9);)))
}

int main(int argc, char **argv)
{
	hot(argc > 1 && argv[1] ? 1L << 40 : 1, 3);
	return 0;
}
