// Spins in outer > middle > inner > leaf, of which the second and the last are inlined.

#define APART __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

void outer(long rounds);

static volatile long sink;

INLINED void leaf(long rounds)
{
	for (long i = 0; i < rounds; i++)
		sink = sink * 3 + i;
}

APART static void inner(long rounds)
{
	leaf(rounds);
}

INLINED void middle(long rounds)
{
	inner(rounds);
	sink++;
}

APART void outer(long rounds)
{
	middle(rounds);
	sink++;
}
