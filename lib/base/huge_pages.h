// For a program that looks things up all over large tables.
#pragma once

#include <stdatomic.h>

// Once set, mem.h asks the kernel to back large blocks with huge pages.
extern atomic_bool huge_pages_wanted;
