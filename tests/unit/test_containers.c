// The containers of lib/base: map, interning, vec, buf and cursor.
#include <stdio.h>

#include "base/buf.h"
#include "base/cursor.h"
#include "base/intern.h"
#include "base/map.h"
#include "dice.h"
#include "unit.h"

static void check_map(const struct map *map, const uint64_t *keys, const uint64_t *values,
		      size_t count)
{
	size_t present = 0, visited = 0;
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(map_get(map, keys[i]), values[i]);
		present += values[i] != 0;
	}
	map_each(slot, map) {
		assert_int_equal(map_get(map, slot->key), slot->value);
		visited++;
	}
	assert_int_equal(map->count, present);
	assert_int_equal(visited, present);
}

// Few keys in a small table make the runs that wrap around its end, which removal must mend.
TEST(map_agrees_with_an_array)
{
	uint64_t usual_seed = hash_seed;
	for (uint64_t seed = 0; seed < 60; seed++) {
		struct dice dice = { seed };
		hash_seed = dice_bits(&dice);
		uint64_t keys[100] = { 0, UINT64_MAX }, values[100] = { 0 };
		size_t count = 3 + dice_roll(&dice, seed % 2 ? 9 : 97);
		for (size_t i = 2; i < count; i++)
			keys[i] = (uint64_t)i << dice_roll(&dice, 4) * 16;
		SCOPED(map_deinit) struct map map = { 0 };
		for (int step = 0; step < 400; step++) {
			size_t at = dice_roll(&dice, count);
			values[at] = dice_roll(&dice, 3) ? dice_bits(&dice) | 1 : 0;
			if (values[at])
				map_put(&map, keys[at], values[at]);
			else
				map_remove(&map, keys[at]);
			check_map(&map, keys, values, count);
		}
	}
	hash_seed = usual_seed;
}

TEST(map_is_usable_when_empty_and_after_deinit)
{
	struct map map = { 0 };
	for (int round = 0; round < 2; round++) {
		map_remove(&map, 1);
		assert_null(map_get_pointer(&map, 1));
		assert_null(map_scan(&map, 0));
		map_put_pointer(&map, 1, &map);
		assert_ptr_equal(map_get_pointer(&map, 1), &map);
		map_deinit(&map);
	}
}

// Among this many, some pairs share their 32-bit hash.
TEST(items_get_ids_in_order_of_first_appearance)
{
	SCOPED(intern_index_deinit) struct intern_index index = { 0 };
	VEC(uint64_t) items = { 0 };
	for (int round = 0; round < 2; round++) {
		for (uint64_t i = 0; i < 250000; i++) {
			uint64_t item = i * 7919;
			require(intern_item(&index, &items, item) == i);
		}
	}
	assert_int_equal(items.count, 250000);
	vec_free(&items);
}

TEST(strings_are_told_apart_by_every_byte)
{
	static const struct interned strings[] = {
		{ "", 0 }, { "a", 1 }, { "a\0", 2 }, { "a\0b", 3 }, { "a\0c", 3 }, { "\0", 1 },
	};
	SCOPED(strtab_deinit) struct strtab table = { 0 };
	uint32_t id;
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		assert_false(strtab_find(&table, strings[i].data, strings[i].size, &id));
		assert_int_equal(strtab_add(&table, strings[i].data, strings[i].size), i);
	}
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
		require(strtab_find(&table, strings[i].data, strings[i].size, &id));
		assert_int_equal(id, i);
		assert_memory_equal(strtab_text(&table, id), strings[i].data, strings[i].size + 1);
	}
	assert_int_equal(strtab_add(&table, NULL, 0), 0);
}

TEST(strings_are_aligned_and_never_move)
{
	SCOPED(strtab_deinit) struct strtab table = { 0 };
	const char *first = strtab_text(&table, strtab_add(&table, "first", 5));
	for (uint32_t i = 1; i < 20000; i++) {
		char text[16];
		int size = snprintf(text, sizeof(text), "%u", i);
		require(strtab_add(&table, text, (size_t)size) == i);
		require((uintptr_t)strtab_text(&table, i) % 8 == 0);
	}
	SCOPED(mem_release) char *large = mem_zeroed(MIB, 1);
	assert_int_equal(strtab_add(&table, large, MIB), 20000);
	assert_true(strtab_bytes(&table) > MIB + 20000 * 8);
	assert_ptr_equal(strtab_text(&table, strtab_add(&table, "first", 5)), first);
}

TEST(vec_opens_and_removes_in_order)
{
	VEC(char) letters = { 0 };
	vec_remove(&letters, 0, 0);
	for (const char *at = "abde"; *at; at++)
		vec_push(&letters, *at);
	vec_push(&letters, letters.items[0]); // From the array that this push moves.
	vec_open(&letters, 2);
	letters.items[2] = 'c';
	assert_memory_equal(letters.items, "abcdea", 6);
	vec_remove(&letters, 1, 2);
	vec_remove(&letters, 3, 1);
	assert_int_equal(letters.count, 3);
	assert_memory_equal(letters.items, "ade", 3);
	vec_free(&letters);
}

TEST(buf_prints_texts_of_any_length)
{
	SCOPED(buf_deinit) struct buf buf = { 0 };
	buf_append(&buf, NULL, 0);
	assert_string_equal(buf_text(&buf), "");
	for (int width = 1; width < 300; width++) {
		buf_deinit(&buf);
		buf_puts(&buf, "<");
		buf_printf(&buf, "%*d", width, 7);
		buf_append(&buf, ">!", 1);
		assert_int_equal(buf.size, width + 2);
		assert_int_equal(strlen(buf_text(&buf)), buf.size);
		assert_string_equal(buf_text(&buf) + width, "7>");
	}
}

TEST(cursor_takes_only_what_is_there)
{
	static const struct {
		const char *name;
		uint64_t count;
		size_t size;
		bool fits;
	} cases[] = {
		{ "nothing", 0, 8, true },
		{ "exact fit", 2, 2, true },
		{ "one byte over", 5, 1, false },
		{ "a sum that wraps", 1, SIZE_MAX, false },
		{ "a product that wraps to 0", UINT64_C(1) << 61, 8, false },
	};
	const uint8_t bytes[8] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct cursor c = cursor_over(bytes, sizeof(bytes));
		cursor_u32(&c);
		const uint8_t *taken = cursor_take(&c, cases[i].count, cases[i].size);
		if (taken != (cases[i].fits ? bytes + 4 : NULL) || c.overrun == cases[i].fits)
			fail_msg("%s", cases[i].name);
	}
}

TEST(cursor_reads_unaligned_and_gives_zeros_after_an_overrun)
{
	struct __attribute__((packed)) {
		uint8_t a;
		uint64_t b;
		uint16_t c;
		uint8_t rest[3];
	} record = { 1, UINT64_MAX - 1, 3, { 4, 5, 6 } };
	struct cursor c = cursor_over(&record, sizeof(record));
	assert_int_equal(cursor_u8(&c), 1);
	assert_int_equal(load_u64(c.data + c.pos, 0), UINT64_MAX - 1);
	assert_int_equal(cursor_u64(&c), UINT64_MAX - 1);
	assert_int_equal(cursor_u16(&c), 3);
	assert_false(c.overrun);
	assert_int_equal(cursor_u32(&c), 0);
	assert_int_equal(cursor_u8(&c), 0);
	cursor_take(&c, 0, 0);
	assert_true(c.overrun);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(map_is_usable_when_empty_and_after_deinit),
		cmocka_unit_test(items_get_ids_in_order_of_first_appearance),
		cmocka_unit_test(strings_are_told_apart_by_every_byte),
		cmocka_unit_test(strings_are_aligned_and_never_move),
		cmocka_unit_test(vec_opens_and_removes_in_order),
		cmocka_unit_test(buf_prints_texts_of_any_length),
		cmocka_unit_test(cursor_takes_only_what_is_there),
		cmocka_unit_test(cursor_reads_unaligned_and_gives_zeros_after_an_overrun),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
