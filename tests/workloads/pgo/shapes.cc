// Only a profile can tell that the shape is nearly always a square, and which of the two calls on
// one line is the hot one.
#include <cstdint>

struct Shape {
	virtual uint64_t area(uint64_t scale) const = 0;
};

struct Square : Shape {
	uint64_t area(uint64_t scale) const override
	{
		return (scale ^ scale >> 7) * (scale | 3) * (scale | 5);
	}
};

struct Circle : Shape {
	uint64_t area(uint64_t scale) const override
	{
		return 3 * scale;
	}
};

static Square square;
static Circle circle;
static const Shape *volatile shapes[] = { &square, &circle };

static inline uint64_t rare(uint64_t value)
{
	return value / (value % 1000 + 1) + shapes[1]->area(value);
}

static inline uint64_t usual(uint64_t value)
{
	for (int i = 0; i < 3; i++)
		value = (value ^ value >> 29) * 0x9e3779b97f4a7c15U;
	return value;
}

__attribute__((noinline)) static uint64_t total(uint64_t rounds)
{
	uint64_t sum = 1;
	for (uint64_t i = 1; i < rounds; i++) {
		sum = shapes[i % 1024 == 0]->area(sum + i);
		sum = i % 65536 == 0 ? rare(sum) : usual(sum);
	}
	return sum;
}

int main()
{
	return total(30000000) == 42;
}
