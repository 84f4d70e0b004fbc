// Spins for 15 minutes in itself, in a library and in the kernel. With -DLIBRARY it is that
// library.
#include <stdio.h>
#include <time.h>

void tenant_library_work(void);

#ifdef LIBRARY

void tenant_library_work(void)
{
	for (volatile int i = 0; i < 100000; i++)
		continue;
}

#else

static void tenant_own_work(void)
{
	for (volatile int i = 0; i < 100000; i++)
		continue;
}

static void tenant_kernel_work(void)
{
	for (int i = 0; i < 200; i++)
		clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &(struct timespec){ 0 });
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	for (time_t end = time(NULL) + 900; time(NULL) < end;) {
		tenant_own_work();
		tenant_library_work();
		tenant_kernel_work();
	}
}

#endif
