#include "tools/collector/store/linker.h"

#include "tools/collector/store/reading.h"

struct link {
	int64_t dictionary;
	struct loan loan;
	struct copier copier;
};

void linker_deinit(struct linker *linker)
{
	vec_each(link, &linker->links) {
		copier_deinit(&(*link)->copier);
		loan_return(&(*link)->loan);
		free(*link);
	}
	vec_free(&linker->links);
}

size_t linker_bytes(const struct linker *linker)
{
	size_t bytes = 0;
	for (size_t i = 1; i < linker->links.count; i++)
		bytes += linker->links.items[i]->loan.bytes;
	return bytes;
}

static struct link *find(struct linker *linker, int64_t dictionary)
{
	vec_each(link, &linker->links)
		if ((*link)->dictionary == dictionary)
			return *link;
	struct link *link = mem_zeroed(1, sizeof(*link));
	link->dictionary = dictionary;
	vec_push(&linker->links, link);
	return link;
}

struct copier *linker_link(struct linker *linker, struct profile *bare, int64_t dictionary,
			   uint32_t highest, struct error *err)
{
	struct link *link = find(linker, dictionary);
	if (highest >= link->loan.dictionary.stacks.count) {
		// The old loan is kept meanwhile, so that the dictionary stays in memory.
		struct loan old = link->loan;
		bool ok = library_borrow(linker->library, dictionary, highest, &link->loan, err);
		loan_return(&old);
		copier_deinit(&link->copier);
		link->copier =
			copier_over(&link->loan.dictionary.code, linker->to, linker->no_inline);
		if (!ok)
			return NULL;
	}
	vec_each(sample, &bare->samples) {
		uint32_t number = sample->stack;
		sample->stack = loan_stack(&link->loan, number);
		if (number && !sample->stack)
			profile_add_loss(bare, STORE_LOST_STACKS, sample->count);
	}
	return &link->copier;
}
