/* Text for people. These avoid printf, which would dominate a listing of 100,000 rows. */
#pragma once
#include "common/number.h"
#include <glib.h>
#include <stdint.h>

/* Control characters, and bytes that are not UTF-8, become \n or \xNN. NULL is "-". */
void text_append(GString *out, const char *text);
/* Such as 512B, 1.5K and 239M. */
void text_append_size(GString *out, uint64_t bytes);
/* Such as 80ms, 45s, 12m, 30h and 6d. */
void text_append_duration(GString *out, int64_t ms);

/* Writes the text to stdout and empties it. main reports a failure. */
void text_flush(GString *out);
/* The same, once enough has gathered to be worth a system call. */
void text_flush_if_large(GString *out);

/* One safe line on stdout, and one after "nmctl: " on stderr. */
void text_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
void text_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* False unless fd is a terminal that can move its cursor. */
bool text_get_terminal(int fd, unsigned *columns, unsigned *rows);
/* Appends the lines that fit on such a screen, each cut to its width and erasing what was there. */
void text_append_screen(GString *out, const char *lines, unsigned columns, unsigned rows);
