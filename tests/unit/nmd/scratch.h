/* cmocka, and a directory that lasts for one test and is its working directory. */
#pragma once
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

int scratch_set_up(void **state);
int scratch_tear_down(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_set_up, scratch_tear_down)

/* An absolute path, valid until the test ends. */
const char *scratch_path(const char *relative);
void scratch_write(const char *path, const char *text);
/* Valid until the test ends; "" if there is no such file. */
const char *scratch_read(const char *path);

void assert_contains(const char *text, const char *part);
/* Frees *error, which must hold `part`. */
void assert_error_says(GError **error, const char *part);
