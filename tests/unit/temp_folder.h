// A temporary folder that is the current one for the length of a test.
#pragma once

#include <stddef.h>

// For cmocka_unit_test_setup_teardown().
int temp_folder_enter(void **state);
int temp_folder_leave(void **state);

void temp_folder_write(const char *path, const char *text);
size_t temp_folder_count(const char *pattern); // Of paths that match a glob.
