// Repeatable random numbers for property tests. A failure names its seed.
#pragma once

#include <stdint.h>

struct dice {
	uint64_t state;
};

// SplitMix64.
static inline uint64_t dice_bits(struct dice *dice)
{
	uint64_t bits = dice->state += 0x9e3779b97f4a7c15U;
	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
	return bits ^ bits >> 31;
}

// From 0 to sides - 1.
static inline uint32_t dice_roll(struct dice *dice, uint64_t sides)
{
	return (uint32_t)(dice_bits(dice) % sides);
}

#define dice_pick(dice, array) ((array)[dice_roll(dice, sizeof(array) / sizeof((array)[0]))])
