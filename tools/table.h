/* Rows of text in aligned columns. Cells are added from left to right. */
#pragma once
#include <glib.h>

typedef struct Table Table;

/* Titles are separated by spaces. A ">" before one aligns its column to the right. */
Table *table_new(const char *titles);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Starts the next cell, whose text the caller appends to the result with the functions of text.h. */
GString *table_cell(Table *table);

/* Where the next row will be, for table_append_row. */
size_t table_get_position(const Table *table);

/* These end the table. */
void table_append_to(Table *table, GString *out);
void table_print(Table *table);
/* For callers that choose the order. The titles are at position 0. Returns the next row's position. */
size_t table_append_row(Table *table, size_t position, GString *out);
