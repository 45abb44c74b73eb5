#include "nmd/yarn/label_text.h"
#include "common/error.h"
#include <string.h>

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_"

enum {
    MAX_NAME_LENGTH = 255,
    MAX_ATTRIBUTES = 1000,
};

static bool is_made_of(const char *text, const char *characters)
{
    return g_ascii_isalnum(text[0]) && text[strspn(text, characters)] == '\0' &&
           strlen(text) <= MAX_NAME_LENGTH;
}

/* What follows the mark in each line that starts with it. */
static GPtrArray *find_marked(const char *text, const char *mark)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);

    for (char **line = lines; *line != NULL; line++) {
        if (g_str_has_prefix(g_strstrip(*line), mark))
            g_ptr_array_add(found, g_strchug(g_strdup(*line + strlen(mark))));
    }
    return found;
}

Yarn__NodeLabels *nm_labels_parse(const char *text, Arena *arena, GError **error)
{
    g_autoptr(GPtrArray) names = find_marked(text, NM_PARTITION_MARK);
    Yarn__NodeLabels *labels = arena_new_message(arena, &yarn__node_labels__descriptor);
    const char *name = names->len > 0 ? names->pdata[names->len - 1] : "";

    if (name[0] == '\0')
        return labels;
    if (!is_made_of(name, NAME_CHARACTERS)) {
        error_format(error, NODE_ERROR_INVALID,
                     "\"%.300s\" is not a partition's name: use up to %d letters, digits, - and _", name,
                     MAX_NAME_LENGTH);
        return NULL;
    }
    labels->node_labels = arena_new_array(arena, 1);
    labels->node_labels[labels->n_node_labels++] = arena_new_message(arena, &yarn__node_label__descriptor);
    labels->node_labels[0]->name = arena_keep(arena, g_strdup(name));
    return labels;
}

static bool add_attribute(Yarn__NodeAttributes *all, const char *text, Arena *arena, GError **error)
{
    g_auto(GStrv) fields = g_strsplit(text, ",", 3);

    if (g_strv_length(fields) != 3 || !is_made_of(g_strstrip(fields[0]), NAME_CHARACTERS) ||
        strcmp(g_strstrip(fields[1]), "STRING") != 0 ||
        (g_strstrip(fields[2])[0] != '\0' && !is_made_of(fields[2], NAME_CHARACTERS ".")))
        return error_set(error, NODE_ERROR_INVALID, "\"%.300s\" is not an attribute such as java,STRING,17.0",
                         text);
    if (all->n_node_attributes == MAX_ATTRIBUTES)
        return error_set(error, NODE_ERROR_LIMIT, "a node may have at most %d attributes", MAX_ATTRIBUTES);
    for (size_t i = 0; i < all->n_node_attributes; i++) {
        if (strcmp(all->node_attributes[i]->attribute_key->attribute_name, fields[0]) == 0)
            return error_set(error, NODE_ERROR_INVALID, "the attribute %s is given twice", fields[0]);
    }

    Yarn__NodeAttribute *attribute = arena_new_message(arena, &yarn__node_attribute__descriptor);
    attribute->attribute_key = arena_new_message(arena, &yarn__node_attribute_key__descriptor);
    attribute->attribute_key->attribute_prefix = "nm.yarn.io";
    attribute->attribute_key->attribute_name = arena_keep(arena, g_strdup(fields[0]));
    attribute->attribute_type = YARN__NODE_ATTRIBUTE_TYPE__STRING;
    attribute->attribute_value = arena_keep(arena, g_strdup(fields[2]));
    all->node_attributes[all->n_node_attributes++] = attribute;
    return true;
}

Yarn__NodeAttributes *nm_attributes_parse(const char *text, Arena *arena, GError **error)
{
    g_autoptr(GPtrArray) lines = find_marked(text, NM_ATTRIBUTE_MARK);
    Yarn__NodeAttributes *all = arena_new_message(arena, &yarn__node_attributes__descriptor);

    all->node_attributes = arena_new_array(arena, lines->len);
    for (unsigned i = 0; i < lines->len; i++) {
        if (!add_attribute(all, lines->pdata[i], arena, error))
            return NULL;
    }
    return all;
}
