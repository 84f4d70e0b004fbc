// For a program that looks things up all over large tables.
#pragma once

// From now on, mem.h maps each large block by itself, and asks for huge pages to back it.
void huge_pages_want(void);
