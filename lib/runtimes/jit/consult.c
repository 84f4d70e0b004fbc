#include "runtimes/jit/consult.h"

// Of a function's instructions, around the address. A larger function will have a frame pointer.
#define CODE_BEFORE (2 * KIB)
#define CODE_AFTER (4 * KIB)

struct consultation {
	const struct question *question;
	struct subject *subject;
	struct reader *reader;
	uint64_t start, end; // Of the function.
};

// From the jitdump's copy, or else from the process. It is empty if neither has them.
static struct code fetch_code(const struct consultation *c, struct code_copy copy)
{
	uint64_t address = c->question->address;
	const struct mapping *mapping = space_find(c->question->sample->process->space, address);
	if (!mapping)
		return (struct code){ 0 };
	uint64_t from = address - MIN(address - MAX(c->start, mapping->start), CODE_BEFORE);
	size_t size = address - from + MIN(MIN(c->end, mapping->end) - address, CODE_AFTER);
	struct pages *pages = &c->reader->reading->pages;
	const uint8_t *bytes =
		copy.size >= c->end - c->start
			? pages_read(pages, &c->reader->file, copy.offset + (from - c->start), size)
			: pages_read(pages, &c->subject->memory, from, size);
	return (struct code){ bytes, from, bytes ? size : 0 };
}

static const struct label *label_piece(struct consultation *c, struct labels *labels,
				       struct piece *piece)
{
	const struct question *question = c->question;
	c->start = piece->start - piece->skew;
	c->end = piece->start + piece->size;
	uint32_t distance = (uint32_t)(question->address - c->start);
	const uint64_t parts[] = { c->reader->file.serial, piece->offset, distance };
	uint64_t key = hash_bytes(parts, sizeof(parts));
	piece->sampled = true;
	const struct label *label = labels_find(labels, key);
	if (label && (label->way || !question->machine))
		return label;

	SCOPED(jit_name_deinit) struct jit_name name = { 0 };
	struct code_copy copy;
	if (!reader_describe(c->reader, piece, distance, &name, &copy) || !name.name.size)
		return NULL;
	if (!question->machine)
		return labels_add(labels, key, &name, NULL);
	struct step_site site = { question->machine->arch, c->start, c->end, question->address,
				  question->returning,	   &name };
	if (steps_want_code(&site))
		site.code = fetch_code(c, copy);
	struct way_out way = steps_find(&site);
	return labels_add(labels, key, &name, &way);
}

static enum jit_problem explain_miss(const struct subject *subject)
{
	const struct author_file *files = subject->author.files;
	for (size_t i = 0; i < JIT_FORMATS; i++) {
		enum jit_problem problem =
			files[i].fd < 0 ? files[i].refusal : reader_problem(&subject->readers[i]);
		if (problem)
			return problem;
	}
	if (files[JIT_MAP].fd >= 0)
		return JIT_FINE;
	// Some releases of .NET stop writing their jitdump before the first method.
	bool has_dump = subject->remedy == JIT_DOTNET_WITHOUT_FILE ? subject->named
								   : files[JIT_DUMP].fd >= 0;
	return has_dump ? JIT_FINE : subject->remedy;
}

struct sight consult_files(const struct runtime_host *host, struct subject *subject,
			   struct labels *labels, const struct question *question)
{
	if (subject->out_of_reach)
		return (struct sight){ .problem = JIT_UNREADABLE };
	uint64_t offset = (uint64_t)subject->author.clock_offset; // It may be anything.
	struct moment moment = { host->monotonic, (uint64_t)question->sample->time + offset,
				 (uint64_t)subject->born + offset };
	for (enum jit_format format = 0; format < JIT_FORMATS; format++) {
		struct consultation c = { question, subject, &subject->readers[format] };
		struct piece *piece = c.reader->file.fd < 0
					      ? NULL
					      : reader_find(c.reader, &moment, question->address);
		const struct label *label = piece ? label_piece(&c, labels, piece) : NULL;
		if (!label)
			continue;
		subject->named = true;
		bool unsure = format == JIT_DUMP && piece->reused && !moment.known;
		return (struct sight){ label, unsure ? JIT_UNTIMED : JIT_FINE };
	}
	return (struct sight){ .problem = explain_miss(subject) };
}
