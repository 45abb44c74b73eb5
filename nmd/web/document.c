#include "nmd/web/document.h"
#include <string.h>

bool nm_document_wants_xml(const NmVisit *visit)
{
    const char *accept = nm_http_get_header(visit->http, "Accept");
    const char *xml = accept != NULL ? strstr(accept, "application/xml") : NULL;
    const char *json = accept != NULL ? strstr(accept, "application/json") : NULL;

    return xml != NULL && (json == NULL || xml < json);
}

static void append_text(GString *out, const char *text)
{
    g_autofree char *allowed = g_strdup(text);

    /* XML 1.0 has no way to write the other control characters. */
    for (char *c = allowed; *c != '\0'; c++)
        if (g_ascii_iscntrl(*c) && strchr("\t\n\r", *c) == NULL)
            *c = '?';
    g_autofree char *escaped = g_markup_escape_text(allowed, -1);
    g_string_append(out, escaped);
}

static void append_element(GString *out, const char *name, json_t *value)
{
    const char *key = NULL;
    json_t *child = NULL;

    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            append_element(out, name, json_array_get(value, i));
        return;
    }
    g_string_append_printf(out, "<%s>", name);
    if (json_is_object(value)) {
        json_object_foreach(value, key, child) append_element(out, key, child);
    } else if (json_is_string(value)) {
        append_text(out, json_string_value(value));
    } else if (!json_is_null(value)) {
        g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);
        g_string_append(out, text);
    }
    g_string_append_printf(out, "</%s>", name);
}

void nm_document_reply_xml(const NmVisit *visit, unsigned status, const char *root, json_t *content)
{
    g_autoptr(GString) out = g_string_new("<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>");

    append_element(out, root, content);
    json_decref(content);
    nm_http_reply(visit->http, status, HTTP_XML, out->str);
}

void nm_document_reply(const NmVisit *visit, unsigned status, const char *root, json_t *content)
{
    if (content == NULL)
        nm_visit_reply_stopping(visit);
    else if (nm_document_wants_xml(visit))
        nm_document_reply_xml(visit, status, root, content);
    else
        nm_visit_reply_json(visit, status, json_pack("{so}", root, content));
}

void nm_document_reply_list(const NmVisit *visit, const char *root, const char *item, json_t *items)
{
    json_t *content = items == NULL                ? NULL
                      : json_array_size(items) > 0 ? json_pack("{sO}", item, items)
                                                   : json_object();

    json_decref(items);
    nm_document_reply(visit, 200, root, content);
}

void nm_document_reply_exception(const NmVisit *visit, unsigned status, const char *java_class,
                                 const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    nm_document_reply(visit, status, "RemoteException",
                      json_pack("{ss so ss}", "exception", strrchr(java_class, '.') + 1, "message",
                                nm_json_text(message), "javaClassName", java_class));
}
