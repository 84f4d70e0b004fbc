// C++ whose inlined functions have every kind of scope. Tests find lines by their comments.
#define INLINE inline __attribute__((always_inline))

volatile long counter;

namespace shop
{
namespace
{
struct Till {
	INLINE void ring(long price);
};

INLINE void Till::ring(long price)
{
	counter += price; // ring works
}
} // namespace

template <typename T> struct Basket {
	INLINE void pay(T price)
	{
		Till().ring(price); // pay calls
	}
};

__attribute__((noinline)) void visit(int rounds, const char *)
{
	auto once = [](int price) __attribute__((always_inline))
	{
		Basket<int>().pay(price); // lambda calls
	};
	while (rounds--)
		once(rounds); // visit calls
}

__attribute__((noinline)) void browse(int rounds)
{
	struct Local {
		static __attribute__((noinline)) void look(int price)
		{
			Till().ring(price); // look calls
		}
	};
	Local::look(rounds);
}
} // namespace shop

int main(int argc, char **argv)
{
	shop::visit(argc, argv[0]);
	shop::browse(argc);
	return 0;
}
