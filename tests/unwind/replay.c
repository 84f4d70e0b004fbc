// replay CAPTURE RULES: prints "scene|ending|addresses found|callers seen" for each sample. It
// needs only lib/unwind, so it can be built for another architecture.

#include <inttypes.h>

#include "capture.h"

#define MAX_RULES (1 << 16)

static struct capture_rule rules[MAX_RULES];
static size_t rule_count;

static int compare_rules(const void *a, const void *b)
{
	const struct capture_rule *left = a, *right = b;
	return (left->address > right->address) - (left->address < right->address);
}

static enum unwind_place look_up(void *context, uint64_t address, const struct cfi_rule **rule)
{
	(void)context;
	const struct capture_rule *found =
		bsearch(&(struct capture_rule){ .address = address }, rules, rule_count,
			sizeof(*rules), compare_rules);
	*rule = found ? &found->rule : NULL;
	return found ? found->place : UNWIND_UNMAPPED;
}

int main(int argc, char **argv)
{
	static const char *const endings[] = { "root", "copy ended", "stuck", "too deep" };
	static struct capture_header header;
	if (argc != 3)
		return 2;
	FILE *capture = capture_open(argv[1], &header), *file = fopen(argv[2], "rb");
	rule_count = fread(rules, sizeof(*rules), MAX_RULES, file);
	qsort(rules, rule_count, sizeof(*rules), compare_rules);
	struct capture_sample sample;
	struct unwind_input input;
	while (capture_next(capture, &header, &sample, &input)) {
		uint64_t addresses[CAPTURE_MAX_DEPTH];
		size_t count;
		enum unwind_end end =
			unwind_stack(&input, look_up, NULL, addresses, CAPTURE_MAX_DEPTH, &count);
		printf("%s|%s|", sample.scene, endings[end]);
		for (size_t i = 0; i < count; i++)
			printf(" %" PRIx64, addresses[i]);
		printf("|");
		for (size_t i = sample.depth; i--;)
			printf(" %" PRIx64, sample.callers[i] - 1);
		printf("\n");
	}
	return fclose(capture) || fclose(file);
}
