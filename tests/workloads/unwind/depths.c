// Spins at the bottom of stacks of each depth and kind, for argv[1] milliseconds of CPU in each.

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>

#define APART __attribute__((noinline))
#define ESCAPE(pointer) __asm__ volatile("" ::"r"(pointer) : "memory")

static volatile long sink;
static clock_t each;

APART static void spin(void)
{
	for (long i = 0; i < 1000000; i++)
		sink = sink * 3 + i;
}

// Each level takes 1 KiB.
APART static void descend(int levels) // NOLINT(misc-no-recursion)
{
	char room[1000];
	ESCAPE(room);
	if (levels > 1)
		descend(levels - 1);
	else
		for (clock_t end = clock() + each; clock() < end;)
			spin();
	ESCAPE(room);
}

APART static void deep(void)
{
	descend(58);
	sink++;
}

APART static void too_deep(void)
{
	descend(70);
	sink++;
}

APART static void *deep_thread(void *unused)
{
	descend(50);
	ESCAPE(unused);
	return NULL;
}

// Its pages are never touched, and so cannot be read without a fault.
APART static void *with_hole(void *unused)
{
	char hole[40000];
	ESCAPE(hole);
	descend(1);
	ESCAPE(unused);
	return NULL;
}

APART static void coroutine(void)
{
	descend(5);
	sink++;
}

static void in_thread(void *(*work)(void *))
{
	pthread_t thread;
	pthread_create(&thread, NULL, work, NULL);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	each = strtol(argv[argc - 1], NULL, 10) * (CLOCKS_PER_SEC / 1000);
	deep();
	too_deep();
	in_thread(with_hole);
	in_thread(deep_thread);

	static char stack[1 << 16];
	static ucontext_t outer, inner;
	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	inner.uc_link = &outer;
	makecontext(&inner, coroutine, 0);
	return swapcontext(&outer, &inner);
}
