#include "tools/table.h"
#include "tools/text.h"
#include <string.h>

enum {
    MAX_COLUMNS = 16,
    GAP = 2
};

struct Table {
    GString *cells; /* separated by NULs */
    size_t n_columns, column, cell_start;
    bool in_cell;
    size_t widths[MAX_COLUMNS];
    bool to_right[MAX_COLUMNS];
};

Table *table_new(const char *titles)
{
    Table *table = g_new0(Table, 1);
    g_auto(GStrv) names = g_strsplit(titles, " ", MAX_COLUMNS);

    table->cells = g_string_new(NULL);
    table->n_columns = g_strv_length(names);
    for (size_t i = 0; i < table->n_columns; i++) {
        table->to_right[i] = names[i][0] == '>';
        text_append(table_cell(table), names[i] + table->to_right[i]);
    }
    return table;
}

void table_free(Table *table)
{
    g_string_free(table->cells, true);
    g_free(table);
}

/* Returns the number of characters, and that of bytes in *length. */
static size_t measure(const char *text, size_t *length)
{
    size_t width = 0;

    for (*length = 0; text[*length] != '\0'; ++*length)
        width += (text[*length] & 0xc0) != 0x80;
    return width;
}

static void end_cell(Table *table)
{
    size_t length = 0;

    if (!table->in_cell)
        return;
    /* The last column is not padded. */
    if (table->column + 1 < table->n_columns) {
        size_t width = measure(table->cells->str + table->cell_start, &length);

        table->widths[table->column] = MAX(table->widths[table->column], width);
        table->column++;
    } else {
        table->column = 0;
    }
    table->cell_start = g_string_append_c(table->cells, '\0')->len;
    table->in_cell = false;
}

GString *table_cell(Table *table)
{
    end_cell(table);
    table->in_cell = true;
    return table->cells;
}

size_t table_get_position(const Table *table)
{
    return table->cells->len + table->in_cell;
}

size_t table_append_row(Table *table, size_t position, GString *out)
{
    end_cell(table);
    g_assert(table->column == 0);
    const char *cell = table->cells->str + position;

    for (size_t column = 0; column + 1 < table->n_columns; column++) {
        size_t length = 0, padding = table->widths[column] - measure(cell, &length);
        size_t start = out->len, size = length + padding + GAP;
        char *field = g_string_set_size(out, start + size)->str + start;

        memset(field, ' ', size);
        memmove(field + (table->to_right[column] ? padding : 0), cell, length);
        cell += length + 1;
    }
    g_string_append_c(g_string_append(out, cell), '\n');
    return (size_t)(cell - table->cells->str) + strlen(cell) + 1;
}

void table_append_to(Table *table, GString *out)
{
    for (size_t position = 0; position < table_get_position(table);)
        position = table_append_row(table, position, out);
}

void table_print(Table *table)
{
    g_autoptr(GString) out = g_string_new(NULL);

    for (size_t position = 0; position < table_get_position(table); text_flush_if_large(out))
        position = table_append_row(table, position, out);
    text_flush(out);
}
