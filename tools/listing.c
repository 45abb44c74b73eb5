#include "tools/listing.h"
#include "tools/record.h"
#include "tools/text.h"
#include "tools/views.h"
#include <string.h>

typedef struct {
    size_t position; /* in the table or in `objects` */
    union {
        int64_t number;
        const char *text;
    } key;
} Row;

struct Listing {
    Order order;
    bool reverse;
    int64_t now_ms;
    GArray *rows;
    GStringChunk *keys;
    Table *table;     /* NULL for JSON */
    GString *objects; /* JSON that waits to be sorted, separated by NULs */
    GString *out;
    size_t n_printed;
};

Listing *listing_new(const char *json_prefix, Order order, bool reverse)
{
    Listing *listing = g_new(Listing, 1);

    *listing = (Listing){
        .order = order,
        .reverse = reverse,
        .now_ms = g_get_real_time() / 1000,
        .rows = g_array_new(false, false, sizeof(Row)),
        .keys = g_string_chunk_new(64 << 10),
        .table = json_prefix != NULL ? NULL : view_resources(NULL),
        .objects = g_string_new(NULL),
        .out = g_string_append(g_string_new(json_prefix), json_prefix != NULL ? "[" : ""),
    };
    return listing;
}

void listing_free(Listing *listing)
{
    g_array_unref(listing->rows);
    g_string_chunk_free(listing->keys);
    g_clear_pointer(&listing->table, table_free);
    g_string_free(listing->objects, true);
    g_string_free(listing->out, true);
    g_free(listing);
}

static int64_t get_number(const Locfs__Resource *resource, Order order)
{
    switch (order) {
    case BY_SIZE:
        return (int64_t)resource->source_bytes;
    case BY_DISK:
        return (int64_t)resource->stored_bytes;
    case BY_FETCHED:
        return view_get_percent_fetched(resource);
    case BY_HOLDERS:
        return (int64_t)resource->n_holders;
    default:
        return resource->n_holders > 0 ? INT64_MAX : resource->last_use_ms;
    }
}

static GString *start_object(Listing *listing)
{
    text_flush_if_large(listing->out);
    return listing->n_printed++ > 0 ? g_string_append(listing->out, ",\n") : listing->out;
}

void listing_add(const Locfs__Resource *resource, void *data)
{
    Listing *listing = data;
    Row row = {listing->table != NULL ? table_get_position(listing->table) : listing->objects->len};

    if (listing->table != NULL) {
        view_add_resource(listing->table, resource, listing->now_ms);
    } else if (listing->order != BY_ID || listing->reverse) {
        record_append_json(listing->objects, resource);
        g_string_append_c(listing->objects, '\0');
    } else {
        record_append_json(start_object(listing), resource);
        return;
    }
    if (listing->order == BY_URL)
        row.key.text = g_string_chunk_insert(listing->keys, resource->url);
    else if (listing->order == BY_OWNER)
        row.key.text =
            g_string_chunk_insert_const(listing->keys, resource->user != NULL ? resource->user : "");
    else
        row.key.number = get_number(resource, listing->order);
    g_array_append_val(listing->rows, row);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(((const Row *)a)->key.text, ((const Row *)b)->key.text);
}

static int compare_numbers(const void *left, const void *right)
{
    const Row *a = left, *b = right;

    return (a->key.number < b->key.number) - (a->key.number > b->key.number);
}

void listing_finish(Listing *listing)
{
    GArray *rows = listing->rows;

    if (listing->order != BY_ID)
        g_array_sort(rows, listing->order == BY_URL || listing->order == BY_OWNER ? compare_texts
                                                                                  : compare_numbers);
    if (listing->table != NULL)
        table_append_row(listing->table, 0, listing->out);
    for (unsigned i = 0; i < rows->len; i++) {
        size_t position = g_array_index(rows, Row, listing->reverse ? rows->len - 1 - i : i).position;

        if (listing->table != NULL)
            table_append_row(listing->table, position, listing->out);
        else
            g_string_append(start_object(listing), listing->objects->str + position);
        text_flush_if_large(listing->out);
    }
    text_flush(g_string_append(listing->out, listing->table != NULL ? "" : "]\n"));
}
