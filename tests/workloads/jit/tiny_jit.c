// Generates two functions at fixed addresses, of which the outer calls the inner and the inner a
// native one. It takes its arguments as steps:
//   map:NAME    describes them in /tmp/perf-PID.map, the inner as NAME, and closes the file
//   dump:NAME   does so in ./jit-PID.dump, through a stream that it never flushes
//   move        moves the inner function, and says so in the jitdump
//   a, b        spins in spin_a() or spin_b() by way of them
//   calls       calls them again and again, with no work to do
//   wait        prints a line and waits for one
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define OUTER 0x10000000
#define INNER 0x10000100
#define ELSEWHERE 0x10000200
#define SPIN_NANOSECONDS 100000000

// Sets up a frame, and calls its first argument with its second.
#if defined(__x86_64__)
#define MACHINE EM_X86_64
static const uint8_t code[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0x89, 0xf8,
				0x48, 0x89, 0xf7, 0xff, 0xd0, 0x5d, 0xc3 };
#else
#define MACHINE EM_AARCH64
static const uint32_t code[] = { 0xa9bf7bfd, 0x910003fd, 0xaa0003e2, 0xaa0103e0,
				 0xd63f0040, 0xa8c17bfd, 0xd65f03c0 };
#endif

static uint64_t inner = INNER;
static FILE *dump;

static uint64_t now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void emit(uint64_t address)
{
	char *at = memcpy((void *)address, code, sizeof(code));
	__builtin___clear_cache(at, at + sizeof(code));
}

#define SPINNER(name)                                                           \
	__attribute__((noinline)) static void name(void)                        \
	{                                                                       \
		uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + SPIN_NANOSECONDS; \
		while (now(CLOCK_THREAD_CPUTIME_ID) < end)                      \
			for (volatile int i = 0; i < 100000; i++)               \
				continue;                                       \
	}
SPINNER(spin_a)
SPINNER(spin_b)

static void nothing(void)
{
}

__attribute__((noinline)) static void enter(void (*leaf)(void), int times)
{
	for (int i = 0; i < times; i++)
		((void (*)(uint64_t, void (*)(void)))OUTER)(inner, leaf);
}

static void write_map(const char *name)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "ae");
	if (!map)
		abort();
	fprintf(map, "%x %zx jit_outer\n%lx %zx %s\n", OUTER, sizeof(code), inner, sizeof(code),
		name);
	fclose(map);
}

static void put(uint64_t value, size_t size)
{
	fwrite(&value, size, 1, dump);
}

static void open_dump(void)
{
	char path[64];
	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	dump = fopen(path, "w+e");
	if (!dump ||
	    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
		abort();
	const uint32_t head[] = { 0x4a695444, 1, 40, MACHINE, 0, (uint32_t)getpid() };
	fwrite(head, sizeof(head), 1, dump);
	put(now(CLOCK_MONOTONIC), 8);
	put(0, 8);
}

static void begin_record(uint32_t kind, size_t size)
{
	put(kind, 4);
	put(16 + size, 4);
	put(now(CLOCK_MONOTONIC), 8);
}

// Its code comes from line 10 of tiny.src, and after four bytes from line 11.
static void write_load(uint64_t address, const char *name)
{
	static const char file[] = "tiny.src";
	begin_record(2, 16 + 2 * (16 + sizeof(file)));
	put(address, 8);
	put(2, 8);
	for (uint64_t i = 0; i < 2; i++) {
		put(address + 4 * i, 8);
		put(10 + i, 8);
		fwrite(file, sizeof(file), 1, dump);
	}
	const uint64_t fields[] = { (uint64_t)getpid(), address, address, sizeof(code), 1 };
	begin_record(0, sizeof(fields) + strlen(name) + 1 + sizeof(code));
	fwrite(fields, sizeof(fields), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(code, sizeof(code), 1, dump);
}

static void write_dump(const char *name)
{
	if (!dump) {
		open_dump();
		write_load(OUTER, "jit_outer");
	}
	write_load(inner, name);
}

static void move(void)
{
	const uint64_t fields[] = {
		(uint64_t)getpid(), ELSEWHERE, inner, ELSEWHERE, sizeof(code), 1
	};
	inner = ELSEWHERE;
	emit(inner);
	begin_record(1, sizeof(fields));
	fwrite(fields, sizeof(fields), 1, dump);
}

int main(int argc, char **argv)
{
	if (mmap((void *)OUTER, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
		return 1;
	emit(OUTER);
	emit(INNER);
	for (int i = 1; i < argc; i++) {
		const char *step = argv[i];
		char line[8];
		if (strncmp(step, "map:", 4) == 0)
			write_map(step + 4);
		else if (strncmp(step, "dump:", 5) == 0)
			write_dump(step + 5);
		else if (strcmp(step, "move") == 0)
			move();
		else if (strcmp(step, "calls") == 0)
			enter(nothing, 20000000);
		else if (strcmp(step, "wait") != 0)
			enter(*step == 'a' ? spin_a : spin_b, 1);
		else if (printf("%d\n", getpid()) < 0 || fflush(stdout) ||
			 !fgets(line, sizeof(line), stdin))
			return 1;
	}
	return 0;
}
