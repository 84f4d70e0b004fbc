// Call-frame information, reduced to small rules that can be cached and can cross a socket.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// How to step from one address to its caller. Plain data with no pointers or padding, so that equal
// rules are equal bytes.
struct cfi_rule {
	uint8_t opaque[64];
};
