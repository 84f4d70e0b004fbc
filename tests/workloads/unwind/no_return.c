// With no return to follow and no frame pointer, only a table leads out of these functions.

#include <stdlib.h>
#include <time.h>

static volatile long sink;

__attribute__((noinline, noreturn)) static void last(void)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		for (long i = 0; i < 1000000; i++)
			sink = sink * 3 + i;
	exit(0);
}

int main(void)
{
	last();
}
