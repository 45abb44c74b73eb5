/* Rows of text in aligned columns. Cells are added from left to right. */
#pragma once
#include <glib.h>
#include <stdbool.h>

typedef struct Table Table;

/* Titles are separated by spaces. A ">" before one aligns its column to the right. */
Table *table_new(const char *titles);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* Starts the next cell, whose text the caller appends to the result with the functions of text.h. */
GString *table_cell(Table *table);

/* Both end the table. */
void table_append_to(Table *table, GString *out);
void table_print(Table *table);
