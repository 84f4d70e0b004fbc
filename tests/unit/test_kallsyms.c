#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "symbols/kallsyms.h"
#include "unit.h"

static const char listing[] = "0000000000000000 A fixed_percpu_data\n"
			      "0000000000002000 A cpu_debug_store\n"
			      "ffffffff81000000 T _text\n"
			      "ffffffff81000000 T startup_64\n"
			      "ffffffff81000000 T _stext\n"
			      "ffffffff81000100 t __do_sys_getpid\n"
			      "ffffffff81000100 T sys_getpid\n"
			      "ffffffff81000180 t $x\n"
			      "ffffffff810001f0 T __pfx_vfs_read\n"
			      "ffffffff81000200 T vfs_read\n"
			      "ffffffff81000300 t copy.isra.0.cold\n"
			      "ffffffff81000400 W arch_idle\n"
			      "ffffffff81000500 T _etext\n"
			      "ffffffff82000000 D jiffies\n"
			      "ffffffffc0402000 t ext4_last\t[ext4]\n"
			      "ffffffffc0400000 t ext4_read\t[ext4]\n"
			      "ffffffffc0500000 d ext4_table\t[ext4]\n"
			      "ffffffffc0600f00 t tun_only\t[tun]\n"
			      "ffffffffc0700040 t bpf_prog_0123456789abcdef_old\t[bpf]\n"
			      "ffffffffc0700200 t bpf_prog_fedcba9876543210_last\t[bpf]";

static const char modules[] = "ext4_extra 65536 0 - Live 0xffffffffc0300000\n"
			      "ext4 16384 1 - Live 0xffffffffc0400000 (E)\n";

static struct kallsyms *load(const char *text, const char *module_list, struct error *err)
{
	SCOPED(fd_release) int fd = memfd_create("kallsyms", MFD_CLOEXEC);
	require(file_write_fd(fd, text, strlen(text), err) && lseek(fd, 0, SEEK_SET) == 0);
	return kallsyms_create(fd, module_list, err);
}

// As "name" or "name [module]", and "" for none.
static const char *name_at(struct kallsyms *table, uint64_t address)
{
	static char text[1024];
	struct kernel_symbol symbol;
	if (!kallsyms_find(table, address, &symbol))
		return "";
	if (!symbol.module)
		return symbol.name;
	snprintf(text, sizeof(text), "%s [%s]", symbol.name, symbol.module);
	return text;
}

TEST(functions_claim_only_what_is_theirs)
{
	static const struct {
		const char *what;
		uint64_t address;
		const char *name;
	} cases[] = {
		{ "an absolute symbol", 0x2000, "" },
		{ "before the kernel", 0xffffffff80ffffff, "" },
		{ "a function over a mark", 0xffffffff81000000, "startup_64" },
		{ "the plainer alias", 0xffffffff81000100, "sys_getpid" },
		{ "past a mapping symbol", 0xffffffff810001ef, "sys_getpid" },
		{ "padding", 0xffffffff810001f0, "" },
		{ "a last byte", 0xffffffff810002ff, "vfs_read" },
		{ "a clone", 0xffffffff81000300, "copy" },
		{ "a weak function", 0xffffffff810004ff, "arch_idle" },
		{ "past the code", 0xffffffff81000500, "" },
		{ "data", 0xffffffff82000000, "" },
		{ "a module, out of order", 0xffffffffc0401fff, "ext4_read [ext4]" },
		{ "the end of a module", 0xffffffffc0403fff, "ext4_last [ext4]" },
		{ "past a module", 0xffffffffc0404000, "" },
		{ "a module of no known size", 0xffffffffc0600fff, "tun_only [tun]" },
		{ "past its page", 0xffffffffc0601000, "" },
		{ "BPF", 0xffffffffc07001ff, "bpf_prog_0123456789abcdef_old [bpf]" },
		{ "a line with no end", 0xffffffffc0700200,
		  "bpf_prog_fedcba9876543210_last [bpf]" },
		{ "past everything", UINT64_MAX, "" },
	};
	struct kallsyms *table = load(listing, modules, &(struct error){ 0 });
	require(table);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (strcmp(name_at(table, cases[i].address), cases[i].name) != 0)
			fail_msg("%s: \"%s\"", cases[i].what, name_at(table, cases[i].address));
	assert_int_equal(kallsyms_anchor(table, "_text"), 0xffffffff81000000);
	assert_int_equal(kallsyms_anchor(table, "_stext"), 0xffffffff81000000);
	assert_int_equal(kallsyms_anchor(table, "vfs_read"), 0);
	kallsyms_destroy(table);
}

TEST(programs_come_and_go)
{
	const uint64_t old = 0xffffffffc0700040;
	struct kallsyms *table = load(listing, modules, &(struct error){ 0 });
	require(table);
	kallsyms_add(table, old + 0x100, 0x40, "bpf_prog_1_new");
	assert_string_equal(name_at(table, old + 0xff), "bpf_prog_0123456789abcdef_old [bpf]");
	assert_string_equal(name_at(table, old + 0x13f), "bpf_prog_1_new [bpf]");
	assert_string_equal(name_at(table, old + 0x140), "");

	kallsyms_add(table, old + 0x120, 0x40, "ftrace_trampoline"); // The removal was lost.
	assert_string_equal(name_at(table, old + 0x100), "");
	assert_string_equal(name_at(table, old + 0x120), "ftrace_trampoline");
	kallsyms_remove(table, old + 0x120);
	assert_string_equal(name_at(table, old + 0x120), "");
	kallsyms_remove(table, old);
	assert_string_equal(name_at(table, old), "");
	kallsyms_destroy(table);
}

TEST(a_program_in_the_place_of_a_listed_one_leaves_no_old_name)
{
	const uint64_t old = 0xffffffffc0700040;
	struct kallsyms *table = load(listing, modules, &(struct error){ 0 });
	require(table);
	kallsyms_add(table, old - 0x20, 0x40, "bpf_prog_1_new");
	assert_string_equal(name_at(table, old), "bpf_prog_1_new [bpf]");
	assert_string_equal(name_at(table, old + 0x20), "");
	kallsyms_destroy(table);
}

TEST(additions_have_a_limit)
{
	struct kallsyms *table = load(listing, NULL, &(struct error){ 0 });
	require(table);
	for (uint64_t i = 0; i < 100000; i++)
		kallsyms_add(table, 0xffffffffd0000000 + i * 64, 64, "bpf_prog_many");
	assert_in_range(kallsyms_bytes(table), 1, MIB);
	assert_string_equal(name_at(table, 0xffffffffd0000000), "bpf_prog_many [bpf]");
	kallsyms_destroy(table);
}

TEST(hidden_addresses_give_no_table)
{
	char hidden[sizeof(listing)];
	memcpy(hidden, listing, sizeof(listing));
	for (char *line = hidden; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		memset(line, '0', 16);
	}
	struct error err;
	assert_null(load(hidden, "ext4 16384 1 - Live 0x0000000000000000\n", &err));
	assert_int_equal(err.code, EPERM);
	assert_contains(err.text, "kptr_restrict");
}

TEST(other_text_is_refused)
{
	static char endless[100000];
	memset(endless, 'f', sizeof(endless) - 1);
	const char *texts[] = { "", "not\nsymbols\n", endless };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		struct error err;
		assert_null(load(texts[i], NULL, &err));
		assert_contains(err.text, "not a list of kernel symbols");
	}
}

TEST(a_long_list_keeps_every_name_in_little_memory)
{
	const unsigned count = 50000;
	const uint64_t base = 0xffff8000fff00000; // The addresses cross a multiple of 4 GiB.
	struct buf text = { 0 };
	for (unsigned i = 0; i < count; i++)
		buf_printf(&text, "%016llx t driver_%u_step_%u\n", base + i * 48ULL, i / 50, i);
	struct kallsyms *table = load(buf_text(&text), NULL, &(struct error){ 0 });
	require(table);
	for (unsigned i = 0; i + 1 < count; i++) {
		char name[64];
		snprintf(name, sizeof(name), "driver_%u_step_%u", i / 50, i);
		assert_string_equal(name_at(table, base + i * 48ULL), name);
		assert_string_equal(name_at(table, base + i * 48ULL + 47), name);
	}
	assert_in_range(kallsyms_bytes(table), 1, text.size / 3);
	kallsyms_destroy(table);
	buf_deinit(&text);
}

TEST(this_kernel)
{
	struct error err;
	struct buf text = { 0 };
	struct kallsyms *table = NULL;
	if (file_read(AT_FDCWD, "/proc/kallsyms", 256 * MIB, &text, &err))
		table = load(buf_text(&text), NULL, &err);
	if (!table) {
		buf_deinit(&text);
		print_message("%s\n", err.text);
		skip();
		return;
	}
	const char *wanted[] = { "vfs_read", "schedule", "do_exit" };
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		char ending[64];
		snprintf(ending, sizeof(ending), " T %s\n", wanted[i]);
		const char *found = strstr(buf_text(&text), ending);
		require(found);
		assert_string_equal(name_at(table, strtoull(found - 16, NULL, 16) + 8), wanted[i]);
	}
	kallsyms_destroy(table);
	buf_deinit(&text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(functions_claim_only_what_is_theirs),
		cmocka_unit_test(programs_come_and_go),
		cmocka_unit_test(a_program_in_the_place_of_a_listed_one_leaves_no_old_name),
		cmocka_unit_test(additions_have_a_limit),
		cmocka_unit_test(hidden_addresses_give_no_table),
		cmocka_unit_test(other_text_is_refused),
		cmocka_unit_test(a_long_list_keeps_every_name_in_little_memory),
		cmocka_unit_test(this_kernel),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
