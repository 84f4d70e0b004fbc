// Serves a fixed number of made-up requests: formats, parses, sorts, indexes and checksums them.
// With -DREGRESSED, the inlined checksum() does 15% more work for store(), and no more for reply().
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIELDS 48
#define PAGE 4600
#define BUCKETS 4096
#ifdef REGRESSED
#define STORED 4600
#else
#define STORED 3974 // With reply()'s, 15% fewer bytes in all.
#endif
#define REPLIED 200

#define INLINED static inline __attribute__((always_inline))
#define CALLED static __attribute__((noinline))

static uint64_t seed = 1, buckets[BUCKETS];
static unsigned char page[PAGE];
static volatile uint64_t sink;

INLINED uint64_t mix(uint64_t value)
{
	return (value ^ value >> 29) * 0x9e3779b97f4a7c15U;
}

INLINED uint64_t checksum(const unsigned char *data, size_t size)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < size; i++)
		sum = sum * 31 + data[i];
	return sum;
}

CALLED void receive(char *text)
{
	for (int i = 0; i < FIELDS; i++)
		text += sprintf(text, "%u,", (unsigned)((seed = mix(seed + 1)) >> 44));
}

CALLED void parse(char *text, long *fields)
{
	for (int i = 0; i < FIELDS; i++)
		fields[i] = strtol(text + !!i, &text, 10);
}

static int compare(const void *left, const void *right)
{
	const long *a = left, *b = right;
	return (*a > *b) - (*a < *b);
}

CALLED void index_fields(const long *fields)
{
	for (int i = 0; i < FIELDS; i++) {
		uint64_t key = (uint64_t)fields[i];
		for (int probe = 0; probe < 16; probe++)
			buckets[(key = mix(key + 1)) % BUCKETS]++;
	}
}

CALLED void store(const long *fields)
{
	memcpy(page + fields[0] % 1024, fields, FIELDS * sizeof(*fields));
	sink = checksum(page, STORED);
}

CALLED void reply(const char *text)
{
	sink = checksum((const unsigned char *)text, REPLIED);
}

CALLED void serve(void)
{
	char text[FIELDS * 10];
	long fields[FIELDS];
	receive(text);
	parse(text, fields);
	qsort(fields, FIELDS, sizeof(*fields), compare);
	index_fields(fields);
	store(fields);
	reply(text);
}

int main(int argc, char **argv)
{
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
		serve();
	return 0;
}
