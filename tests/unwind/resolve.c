// resolve CAPTURE RULES: writes the rules that the capture needs, and prints their functions'
// names.

#include <fcntl.h>
#include <inttypes.h>

#include "base/map.h"
#include "base/mem.h"
#include "capture.h"
#include "symbols/parser.h"

static struct capture_header header;
static struct parser *parser;
static uint64_t handles[CAPTURE_MAX_OBJECTS];
static struct map printed;
static struct parser_answer answer;
static struct error err;

static enum unwind_place ask(uint64_t address)
{
	for (size_t i = 0; i < header.object_count; i++) {
		const struct capture_object *object = &header.objects[i];
		if (address < object->start || address >= object->end)
			continue;
		if (parser_lookup(parser, handles[i], address - object->bias,
				  PARSER_WANT_NAMES | PARSER_WANT_RULE, &answer,
				  &err) != PARSER_OK ||
		    !cfi_rule_is_valid(&answer.rule))
			abort();
		if (!map_get(&printed, address))
			printf("%" PRIx64 " %s %s+%" PRIx64 "\n", address,
			       answer.names.count ? answer.names.text + answer.names.frames[0].name
						  : "?",
			       object->path, address - object->bias);
		map_put(&printed, address, 1);
		return answer.has_rule ? UNWIND_RULE : UNWIND_NO_RULE;
	}
	return UNWIND_UNMAPPED;
}

static enum unwind_place look_up(void *rules, uint64_t address, const struct cfi_rule **rule)
{
	bool is_new = !map_get(&printed, address);
	struct capture_rule found = { .address = address, .place = ask(address) };
	found.rule = answer.rule;
	if (is_new)
		fwrite(&found, sizeof(found), 1, rules);
	*rule = &answer.rule;
	return found.place;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	FILE *capture = capture_open(argv[1], &header), *rules = fopen(argv[2], "wb");
	parser = parser_create(&(struct parser_options){ 0 }, &err);
	for (size_t i = 0; i < header.object_count; i++) {
		SCOPED(fd_release) int fd = open(header.objects[i].path, O_RDONLY | O_CLOEXEC);
		struct binary_info info;
		if (parser_open(parser, fd, &handles[i], &info, &err) != PARSER_OK)
			fprintf(stderr, "%s: %s\n", header.objects[i].path, err.text);
	}
	struct capture_sample sample;
	struct unwind_input input;
	while (capture_next(capture, &header, &sample, &input)) {
		uint64_t addresses[CAPTURE_MAX_DEPTH];
		size_t count;
		unwind_stack(&input, look_up, rules, addresses, ARRAY_SIZE(addresses), &count);
	}
	parser_destroy(parser);
	return fclose(capture) || fclose(rules);
}
