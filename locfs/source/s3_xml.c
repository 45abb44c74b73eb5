#include "locfs/source/s3_xml.h"
#include <string.h>

typedef struct {
    GStrv path;
    GPtrArray *texts;
} Search;

static bool is_at_path(GMarkupParseContext *context, char **path)
{
    const GSList *element = g_markup_parse_context_get_element_stack(context);

    for (guint i = g_strv_length(path); i-- > 0; element = element->next)
        if (element == NULL || !g_str_equal(element->data, path[i]))
            return false;
    return element != NULL && element->next == NULL;
}

static void on_text(GMarkupParseContext *context, const char *text, size_t length, void *data, GError **)
{
    Search *search = data;

    if (is_at_path(context, search->path))
        g_ptr_array_add(search->texts, g_strndup(text, length));
}

GStrv s3_xml_get_texts(const char *xml, const char *path)
{
    static const GMarkupParser parser = {.text = on_text};
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    Search search = {parts, g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(GMarkupParseContext) context = g_markup_parse_context_new(&parser, 0, &search, NULL);
    bool parsed = g_markup_parse_context_parse(context, xml, (gssize)strlen(xml), NULL) &&
                  g_markup_parse_context_end_parse(context, NULL);

    g_ptr_array_add(search.texts, NULL);
    return (GStrv)g_ptr_array_free(search.texts, !parsed);
}
