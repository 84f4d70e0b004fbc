// Spins in the function HOT for as many milliseconds of CPU time as its argument says. With a
// second argument, it first prints a line and waits for one.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef HOT
#define HOT hot
#endif

static volatile long counter;

__attribute__((noinline)) static void HOT(long milliseconds)
{
	while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
		for (int i = 0; i < 200000; i++)
			counter++;
}

int main(int argc, char **argv)
{
	if (argc > 2 && (puts("ready") < 0 || fflush(stdout) || getchar() < 0))
		return 1;
	HOT(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
	return 0;
}
