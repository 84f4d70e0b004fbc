#include "stepper.h"

#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include "capture.h"

#define VISITS_KEPT 2 // Samples for each instruction in a scene.

struct stepped {
	struct capture_sample sample;
	uintptr_t stack_top, last_pc, last_sp;
	uintptr_t sp_at_call[CAPTURE_MAX_DEPTH]; // A recursive function may jump to its return
						 // address.
	long pid;
};

char stepper_child_stack[1 << 16] __attribute__((aligned(16)));
static struct capture_header header;
static struct stepped parent, child;
static uint8_t visits[1 << 20];
static volatile bool stepping;

#ifdef __x86_64__

#define ARCH UNWIND_X86_64
#define TRAP_FLAG 0x100
#define SP_AT 7
#define PC_AT 8
#define TRAP() __asm__ volatile("int3; nop" ::: "memory")

static void read_registers(const mcontext_t *machine, struct capture_sample *sample)
{
	static const int order[] = { REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_RIP, REG_R8,	 REG_R9,  REG_R10,
				     REG_R11, REG_R12, REG_R13, REG_R14, REG_R15 };
	sample->register_mask = 0xff01ff;
	for (size_t i = 0; i < sizeof(order) / sizeof(*order); i++)
		sample->registers[i] = machine->gregs[order[i]];
}

// The return address, if the last instruction was a call.
static uintptr_t call_just_made(const struct stepped *s, const mcontext_t *machine)
{
	uintptr_t sp = machine->gregs[REG_RSP], pc = machine->gregs[REG_RIP];
	uintptr_t top = sp == s->last_sp - 8 ? *(const uintptr_t *)sp : 0;
	return top - s->last_pc - 1 < 15 && top != pc ? top : 0;
}

static void disarm(mcontext_t *machine)
{
	machine->gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void arm(mcontext_t *machine)
{
	machine->gregs[REG_EFL] |= TRAP_FLAG;
}

#else

// There is no trap flag, so a breakpoint is planted on each instruction that could come next.
#define ARCH UNWIND_ARM64
#define BRK 0xd4200000
#define SP_AT 31
#define PC_AT 32
#define TRAP() __asm__ volatile("brk 1" ::: "memory")

static struct {
	uint32_t *at, word;
} planted[2];
static size_t planted_count;

static void read_registers(const mcontext_t *machine, struct capture_sample *sample)
{
	sample->register_mask = (UINT64_C(1) << 33) - 1;
	for (size_t i = 0; i < 31; i++)
		sample->registers[i] = machine->regs[i];
	sample->registers[SP_AT] = machine->sp;
	sample->registers[PC_AT] = machine->pc;
}

static uintptr_t call_just_made(const struct stepped *s, const mcontext_t *machine)
{
	uint32_t word = s->last_pc ? *(const uint32_t *)s->last_pc : 0;
	return word >> 26 == 0x25 || word >> 10 == 0xd63f0000 >> 10 ? machine->regs[30] : 0;
}

static void poke(uint32_t *at, uint32_t word)
{
	*at = word;
	__asm__ volatile("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish; isb" ::"r"(at) : "memory");
}

static void disarm(mcontext_t *machine)
{
	for (; planted_count; planted_count--)
		poke(planted[planted_count - 1].at, planted[planted_count - 1].word);
	if (*(const uint32_t *)machine->pc == (BRK | 1 << 5))
		machine->pc += 4;
}

static void plant(uint32_t *at)
{
	planted[planted_count].at = at;
	planted[planted_count++].word = *at;
	poke(at, BRK);
}

static void arm(mcontext_t *machine)
{
	uint32_t *pc = (uint32_t *)machine->pc, word = *pc;
	if ((word & 0x7c000000) == 0x14000000) {
		plant(pc + ((int32_t)(word << 6) >> 6));
	} else if ((word & 0xfe000000) == 0xd6000000) {
		unsigned through = (word | 0x400) == 0xd65f0fff ? 30 : word >> 5 & 31;
		plant((uint32_t *)(machine->regs[through] << 16 >> 16));
	} else {
		plant(pc + 1);
		if ((word & 0x7e000000) == 0x36000000)
			plant(pc + ((int32_t)(word << 13) >> 18));
		else if ((word & 0x7e000000) == 0x34000000 || word >> 24 == 0x54)
			plant(pc + ((int32_t)(word << 8) >> 13));
	}
}

#endif

static struct stepped *find_process(uintptr_t sp)
{
	long pid = syscall(SYS_getpid);
	if (pid == parent.pid)
		return &parent;
	if (pid == child.pid)
		return &child;
	child = parent;
	child.pid = pid;
	if (sp - (uintptr_t)stepper_child_stack <= sizeof(stepper_child_stack)) {
		child.stack_top = (uintptr_t)stepper_child_stack + sizeof(stepper_child_stack);
		child.sample = (struct capture_sample){ .scene = "clone" };
	}
	return &child;
}

static void on_trap(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	disarm(machine);
	if (!stepping)
		return;
	struct capture_sample now;
	read_registers(machine, &now);
	uintptr_t sp = now.registers[SP_AT], pc = now.registers[PC_AT];
	struct stepped *s = find_process(sp);
	struct capture_sample *sample = &s->sample;
	read_registers(machine, sample);
	uintptr_t caller = call_just_made(s, machine);
	if (caller) {
		s->sp_at_call[sample->depth] = s->last_sp;
		sample->callers[sample->depth++] = caller;
	} else if (sample->depth && pc == sample->callers[sample->depth - 1] &&
		   sp == s->sp_at_call[sample->depth - 1]) {
		sample->depth--;
	}
	s->last_pc = pc;
	s->last_sp = sp;
	uint8_t *seen = &visits[(pc + sample->depth * 4099 + (s == &child)) % sizeof(visits)];
	if (*seen < VISITS_KEPT) {
		++*seen;
		sample->stack_size = s->stack_top - sp;
		struct iovec parts[] = { { sample, sizeof(*sample) },
					 { (void *)sp, sample->stack_size } };
		syscall(SYS_writev, STDOUT_FILENO, parts, 2);
	}
	arm(machine);
}

__attribute__((noinline)) void step_through(const char *scene, void (*work)(void),
					    const void *stack_top)
{
	static char trap_stack[1 << 17];
	sigaltstack(&(stack_t){ .ss_sp = trap_stack, .ss_size = sizeof(trap_stack) }, NULL);
	memset(visits, 0, sizeof(visits));
	parent = (struct stepped){ .pid = syscall(SYS_getpid), .stack_top = (uintptr_t)stack_top };
	snprintf(parent.sample.scene, sizeof(parent.sample.scene), "%s", scene);
	stepping = true;
	TRAP();
	work();
	stepping = false;
}

static void save_vdso(struct capture_object *object, const ElfW(Ehdr) * image)
{
	strcpy(object->path, "vdso"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
	FILE *file = fopen(object->path, "wb");
	fwrite(image, image->e_shoff + image->e_shnum * sizeof(ElfW(Shdr)), 1, file);
	fclose(file);
}

static int add_object(struct dl_phdr_info *info, size_t size, void *context)
{
	(void)size;
	(void)context;
	struct capture_object *object = &header.objects[header.object_count++];
	for (const ElfW(Phdr) *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
		if (p->p_type == PT_LOAD && (p->p_flags & PF_X)) {
			object->bias = info->dlpi_addr;
			object->start = info->dlpi_addr + p->p_vaddr;
			object->end = object->start + p->p_memsz;
		}
	}
	uintptr_t page = object->start & -getauxval(AT_PAGESZ);
	if (page == getauxval(AT_SYSINFO_EHDR))
		save_vdso(object, (const ElfW(Ehdr) *)page);
	else
		snprintf(object->path, sizeof(object->path), "%s",
			 *info->dlpi_name ? info->dlpi_name : (const char *)getauxval(AT_EXECFN));
	return ARCH == UNWIND_ARM64 &&
	       mprotect((void *)page, object->end - page, PROT_READ | PROT_WRITE | PROT_EXEC);
}

void stepper_start(void)
{
	header.arch = ARCH;
	struct sigaction trap = { .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	if (dl_iterate_phdr(add_object, NULL) || sigaction(SIGTRAP, &trap, NULL) ||
	    write(STDOUT_FILENO, &header, sizeof(header)) < 0)
		abort();
}
