#include "tools/collector/store/hands.h"

#include <pthread.h>
#include <sched.h>

#include "base/mem.h"

size_t hands_available(void)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_HANDS
							 : MIN((size_t)CPU_COUNT(&cpus), MAX_HANDS);
}

void hands_run(void *(*work)(void *item), void *items, size_t count, size_t size)
{
	pthread_t threads[MAX_HANDS];
	size_t started = 1;
	while (started < MIN(count, MAX_HANDS) &&
	       !pthread_create(&threads[started], NULL, work, (char *)items + started * size))
		started++;
	work(items);
	while (--started)
		pthread_join(threads[started], NULL);
}
