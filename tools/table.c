#include "tools/table.h"
#include "tools/text.h"
#include <string.h>

enum {
    MAX_COLUMNS = 16,
    GAP = 2
};

struct Table {
    GString *cells; /* separated by NULs */
    size_t n_columns, n_cells, last_start;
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

static void end_cell(Table *table)
{
    size_t column = (table->n_cells - 1) % table->n_columns;

    /* The last column is not padded. */
    if (column + 1 < table->n_columns) {
        size_t width = (size_t)g_utf8_strlen(table->cells->str + table->last_start, -1);
        table->widths[column] = MAX(table->widths[column], width);
    }
    table->last_start = g_string_append_c(table->cells, '\0')->len;
}

GString *table_cell(Table *table)
{
    if (table->n_cells > 0)
        end_cell(table);
    table->n_cells++;
    return table->cells;
}

/* Returns the next row's first cell. */
static const char *append_row(const Table *table, const char *cell, GString *out)
{
    for (size_t column = 0; column + 1 < table->n_columns; column++) {
        size_t length = strlen(cell), padding = table->widths[column] - (size_t)g_utf8_strlen(cell, -1);
        size_t start = out->len, size = length + padding + GAP;
        char *field = g_string_set_size(out, start + size)->str + start;

        memset(field, ' ', size);
        memmove(field + (table->to_right[column] ? padding : 0), cell, length);
        cell += length + 1;
    }
    g_string_append_c(g_string_append(out, cell), '\n');
    return cell + strlen(cell) + 1;
}

static void render(Table *table, GString *out, bool flush)
{
    g_assert(table->n_cells % table->n_columns == 0);
    end_cell(table);
    for (const char *cell = table->cells->str; cell < table->cells->str + table->cells->len;) {
        cell = append_row(table, cell, out);
        if (flush)
            text_flush_if_large(out);
    }
}

void table_append_to(Table *table, GString *out)
{
    render(table, out, false);
}

void table_print(Table *table)
{
    g_autoptr(GString) out = g_string_new(NULL);

    render(table, out, true);
    text_flush(out);
}
