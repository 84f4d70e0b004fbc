// Calls outer(), in whatever language, for a tenth of a second of CPU time.

#include <time.h>

void outer(long rounds);

int main(void)
{
	clock_t end = clock() + CLOCKS_PER_SEC / 10;
	while (clock() < end)
		outer(1000000);
	return 0;
}
