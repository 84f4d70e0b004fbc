#include "agent/gpu/rocprofiler/catalog.h"

#include <ctype.h>

#define MAX_DEPTH 64
#define MAX_STEPS 100000 // AMD's longest formulas take a few thousand.

const struct counter *counter_catalog_find(const struct counter_catalog *catalog, const char *name,
					   size_t length)
{
	vec_each(counter, &catalog->counters)
		if (strncmp(counter->name, name, length) == 0 && !counter->name[length])
			return counter;
	return NULL;
}

struct counter *counter_catalog_add(struct counter_catalog *catalog, const char *name,
				    const char *block, const char *formula)
{
	if (!name || counter_catalog_find(catalog, name, strlen(name)))
		return NULL;
	vec_push(&catalog->counters, (struct counter){ mem_string(name), mem_string(block ?: ""),
						       mem_string(formula ?: "") });
	return &catalog->counters.items[catalog->counters.count - 1];
}

void counter_catalog_deinit(struct counter_catalog *catalog)
{
	vec_each(counter, &catalog->counters) {
		free(counter->name);
		free(counter->block);
		free(counter->formula);
	}
	vec_free(&catalog->counters);
}

// A walk through a formula, which finds its degree: the power of time that its value grows with.
struct walk {
	const struct counter_catalog *catalog;
	counter_list *registers;
	const char *at;
	int depth, steps;
	bool peak, confused;
};

static int walk_sum(struct walk *walk);

static bool take(struct walk *walk, char wanted)
{
	while (isspace((unsigned char)*walk->at))
		walk->at++;
	if (*walk->at != wanted)
		return false;
	walk->at++;
	return true;
}

// NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it.
static int walk_counter(struct walk *walk, const struct counter *counter)
{
	if (*counter->formula) {
		const char *resume = walk->at;
		walk->at = counter->formula;
		int degree = walk_sum(walk);
		walk->confused |= *walk->at != 0;
		walk->at = resume;
		return degree;
	}
	if (!*counter->block)
		return 0;
	vec_each(known, walk->registers)
		if (*known == counter)
			return 1;
	vec_push(walk->registers, counter);
	return 1;
}

// The arguments after the first say how to join its instances: reduce(X,sum), avr(X,16).
static int walk_arguments(struct walk *walk)
{
	int degree = walk_sum(walk);
	while (take(walk, ','))
		walk_sum(walk);
	walk->confused |= !take(walk, ')');
	return degree;
}

static int walk_operand(struct walk *walk)
{
	if (take(walk, '('))
		return walk_arguments(walk);
	const char *name = walk->at;
	while (isalnum((unsigned char)*walk->at) || *walk->at == '_' || *walk->at == '.')
		walk->at++;
	size_t length = (size_t)(walk->at - name);
	walk->confused |= !length && *walk->at != '[';
	// An instance or a list of dimensions: TCC_HIT[0], select(X,[DIMENSION_XCC=[0]]).
	for (int open = 0; *walk->at == '[' || (open && *walk->at); walk->at++)
		open += (*walk->at == '[') - (*walk->at == ']');

	if (length == 3 && (memcmp(name, "max", 3) == 0 || memcmp(name, "min", 3) == 0))
		walk->peak = true;
	if (take(walk, '('))
		return walk_arguments(walk);
	const struct counter *counter =
		length ? counter_catalog_find(walk->catalog, name, length) : NULL;
	return counter ? walk_counter(walk, counter) : 0;
}

static int walk_product(struct walk *walk)
{
	int degree = 0;
	for (int sign = 1; sign; sign = take(walk, '*') ? 1 : take(walk, '/') ? -1 : 0) {
		if (++walk->steps > MAX_STEPS) {
			walk->confused = true;
			break;
		}
		degree += sign * walk_operand(walk);
	}
	return degree;
}

static int walk_sum(struct walk *walk)
{
	if (walk->depth == MAX_DEPTH) {
		walk->confused = true;
		return 0;
	}
	walk->depth++;
	int degree = walk_product(walk);
	while (take(walk, '+') || take(walk, '-'))
		walk->confused |= walk_product(walk) != degree;
	walk->depth--;
	return degree;
}
// NOLINTEND(misc-no-recursion)

enum counter_kind counter_catalog_examine(const struct counter_catalog *catalog,
					  const struct counter *counter, counter_list *registers)
{
	struct walk walk = { catalog, registers, "" };
	if (walk_counter(&walk, counter) != 1 || walk.confused)
		return COUNTER_LEVEL;
	return walk.peak ? COUNTER_PEAK : COUNTER_SUM;
}
