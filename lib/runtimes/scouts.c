#include "runtimes/runtime.h"

struct scouts {
	struct scout_host host;
	void *states[RUNTIME_COUNT];
	struct scout_listener listener;
};

struct scouts *scouts_create(const struct scout_host *host)
{
	struct scouts *scouts = mem_zeroed(1, sizeof(*scouts));
	scouts->host = *host;
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (runtime_table[i]->scout_create)
			scouts->states[i] = runtime_table[i]->scout_create(&scouts->host);
	return scouts;
}

void scouts_destroy(struct scouts *scouts)
{
	for (size_t i = 0; scouts && i < RUNTIME_COUNT; i++)
		if (scouts->states[i] && runtime_table[i]->scout_destroy)
			runtime_table[i]->scout_destroy(scouts->states[i]);
	free(scouts);
}

void scouts_mapped(struct scouts *scouts, const struct file_claim *claim,
		   const struct witness *witness, uint64_t offset)
{
	for (size_t i = 0; scouts && i < RUNTIME_COUNT; i++)
		if (scouts->states[i] && runtime_table[i]->scout_mapped)
			runtime_table[i]->scout_mapped(scouts->states[i], claim, witness, offset);
	if (scouts && scouts->listener.mapped)
		scouts->listener.mapped(scouts->listener.context, claim, witness);
}

void scouts_rescan(struct scouts *scouts)
{
	for (size_t i = 0; scouts && i < RUNTIME_COUNT; i++)
		if (scouts->states[i] && runtime_table[i]->scout_rescan)
			runtime_table[i]->scout_rescan(scouts->states[i]);
	if (scouts && scouts->listener.rescan)
		scouts->listener.rescan(scouts->listener.context);
}

void scouts_listen(struct scouts *scouts, struct scout_listener listener)
{
	scouts->listener = listener;
}

const struct scout_host *scouts_host(const struct scouts *scouts)
{
	return &scouts->host;
}

void *scouts_state(const struct scouts *scouts, size_t runtime)
{
	return scouts ? scouts->states[runtime] : NULL;
}
