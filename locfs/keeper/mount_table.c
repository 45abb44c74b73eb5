#include "locfs/keeper/mount_table.h"
#include <sys/sysmacros.h>

enum {
    FIELD_DEVICE = 2,
    FIELD_ROOT = 3,
    FIELD_PATH = 4,
};

static void free_entry(void *data)
{
    MountEntry *entry = data;

    g_free(entry->root);
    g_free(entry->path);
    g_free(entry->type);
    g_free(entry->source);
    g_free(entry);
}

/* "36 35 98:0 /root /path options [tags...] - type source options", as in proc(5). */
static MountEntry *parse_line(const char *line)
{
    const char *dash = strstr(line, " - ");

    if (dash == NULL)
        return NULL;
    g_auto(GStrv) head = g_strsplit(line, " ", FIELD_PATH + 2);
    g_auto(GStrv) tail = g_strsplit(dash + strlen(" - "), " ", 3);
    if (g_strv_length(head) <= FIELD_PATH || g_strv_length(tail) < 2)
        return NULL;

    MountEntry *entry = g_new(MountEntry, 1);
    char *colon = NULL;
    unsigned major_number = (unsigned)g_ascii_strtoull(head[FIELD_DEVICE], &colon, 10);

    entry->device = makedev(major_number, (unsigned)g_ascii_strtoull(colon + 1, NULL, 10));
    entry->root = g_strcompress(head[FIELD_ROOT]);
    entry->path = g_strcompress(head[FIELD_PATH]);
    entry->type = g_strcompress(tail[0]);
    entry->source = g_strcompress(tail[1]);
    return entry;
}

GPtrArray *mount_table_read(GError **error)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents("/proc/self/mountinfo", &text, NULL, error))
        return NULL;

    GPtrArray *table = g_ptr_array_new_with_free_func(free_entry);
    char *rest = text;

    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        MountEntry *entry = parse_line(line);

        if (entry != NULL)
            g_ptr_array_add(table, entry);
    }
    return table;
}

const MountEntry *mount_table_find(const GPtrArray *table, const char *path)
{
    for (unsigned i = table->len; i > 0; i--) {
        const MountEntry *entry = table->pdata[i - 1];

        if (g_str_equal(entry->path, path))
            return entry;
    }
    return NULL;
}
