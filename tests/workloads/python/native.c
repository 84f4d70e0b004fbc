// C that chains.py calls through ctypes, which lets go of the GIL, and that calls Python back.
#include <pthread.h>
#include <time.h>

#define KEPT __attribute__((noinline))

typedef void callback(void);

void c_spin(double seconds);
void c_outer(callback *call);
void c_thread(callback *call);

static volatile unsigned long counter;

static double cpu_seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

KEPT void c_spin(double seconds)
{
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		for (int i = 0; i < 20000; i++)
			counter++;
}

static KEPT void c_inner(callback *call)
{
	call();
	counter++;
}

KEPT void c_outer(callback *call)
{
	c_inner(call);
	counter++;
}

static KEPT void *c_thread_main(void *call)
{
	c_inner((callback *)call);
	return NULL;
}

void c_thread(callback *call)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, c_thread_main, (void *)call) == 0)
		pthread_join(thread, NULL);
}
