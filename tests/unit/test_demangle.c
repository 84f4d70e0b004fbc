#include <stdio.h>

#include "base/text.h"
#include "symbols/demangle.h"
#include "unit.h"

TEST(names_read_as_in_the_source)
{
	static const struct {
		const char *linker, *shown;
	} cases[] = {
		{ "main", "main" },
		{ "open@@GLIBC_2.2.5", "open" },
		{ "work.constprop.0.isra.0", "work" },
		{ "work.llvm.1234567890", "work" },
		{ "main.func1.2", "main.func1.2" },
		{ "main._omp_fn.0", "main._omp_fn.0" },
		{ ".cold", ".cold" },
		{ "_Zebra", "_Zebra" },
		{ "_Read", "_Read" },
		{ "_ZN4shop5visitEiPKc", "shop::visit" },
		{ "_ZN4shop5visitEiPKc.cold", "shop::visit" },
		{ "_ZNK4shop6BasketIiE3payEi@V1", "shop::Basket<int>::pay" },
		{ "_ZN4shop4TillD2Ev", "shop::Till::~Till" },
		{ "_ZN12_GLOBAL__N_14ringEv", "(anonymous namespace)::ring" },
		{ "_ZN4shop5visit17h0123456789abcdefE", "shop::visit" },
		{ "_ZN4shop5visit17h0123456789abcdefE.llvm.42", "shop::visit" },
		{ "_ZN35_$LT$shop..Till$u20$as$u20$Ring$GT$4ring17h0123456789abcdefE",
		  "<shop::Till as Ring>::ring" },
		{ "_RNvNtCs1234_5calls4shop5visit", "calls::shop::visit" },
		{ "_RINvCs1234_5calls3paymEB2_", "calls::pay::<u32>" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char out[DEMANGLE_MAX];
		demangle(cases[i].linker, out);
		assert_string_equal(out, cases[i].shown);
	}
}

TEST(a_long_name_loses_its_arguments_and_keeps_its_end)
{
	static const struct {
		const char *before, *after, *shown;
	} cases[] = {
		{ "a<b<", ">, c>::run<int>", "a<...>::run<...>" },
		{ "a<", ">::operator<", "a<...>::operator<" },
		{ "a::operator<< <", ">", "a::operator<< <...>" },
		{ "a<&b::operator>, ", ">::operator->", "a<...>::operator->" },
		{ "a<((1)>(2)), (1)<(2), ", ">::run", "a<...>::run" },
		{ "cooperator<", ">::run", "cooperator<...>::run" },
		{ "<Map<fn() -> ", "> as Iterator>::next", "<Map<...> as Iterator>::next" },
		{ "a<", "", "a<...>" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char name[DEMANGLE_MAX];
		snprintf(name, sizeof(name), "%s%0*d%s", cases[i].before, DEMANGLE_LONG, 0,
			 cases[i].after);
		demangle_shorten(name);
		assert_string_equal(name, cases[i].shown);
	}
}

// T<P<a, a>, P<P<a, a>, P<a, a>>, ...>::run(), in which each argument doubles the one before.
static void demangle_doubling(int steps, char out[static DEMANGLE_MAX])
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	struct buf name = { 0 };
	buf_puts(&name, "_ZN1TI1PIiiE");
	for (int i = 1; i <= steps; i++)
		buf_printf(&name, "S0_IS%c_S%c_E", digits[i], digits[i]);
	buf_puts(&name, "E3runEv");
	demangle(buf_text(&name), out);
	buf_deinit(&name);
}

TEST(expansion_is_bounded)
{
	char out[DEMANGLE_MAX];
	demangle_doubling(1, out);
	assert_string_equal(out, "T<P<int, int>, P<P<int, int>, P<int, int> > >::run");
	demangle_doubling(9, out);
	assert_string_equal(out, "T<...>::run");
	demangle_doubling(34, out); // Some hundred gigabytes in full.
	assert_string_equal(out, "T<...>");
}

TEST(an_endless_name_is_cut)
{
	static char name[3 * DEMANGLE_MAX];
	char out[DEMANGLE_MAX];
	memset(name, 'x', sizeof(name) - 1);
	demangle(name, out);
	assert_int_equal(strlen(out), DEMANGLE_MAX - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_read_as_in_the_source),
		cmocka_unit_test(a_long_name_loses_its_arguments_and_keeps_its_end),
		cmocka_unit_test(expansion_is_bounded),
		cmocka_unit_test(an_endless_name_is_cut),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
