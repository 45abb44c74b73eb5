#include "proto/hdfs/url.h"
#include "common/error.h"
#include <string.h>

/* As Hadoop's Path does, this resolves ".." by the text alone. */
static char *normalize(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    GString *result = g_string_new(NULL);

    for (char **part = parts; *part != NULL; part++) {
        if (g_str_equal(*part, "..")) {
            if (result->len > 0)
                g_string_truncate(result, (size_t)(strrchr(result->str, '/') - result->str));
        } else if (**part != '\0' && !g_str_equal(*part, ".")) {
            g_string_append(g_string_append_c(result, '/'), *part);
        }
    }
    if (result->len == 0)
        g_string_append_c(result, '/');
    return g_string_free(result, false);
}

bool url_parse(const char *text, Url *url, GError **error)
{
    g_autofree char *scheme = g_uri_parse_scheme(text);

    *url = (Url){};
    if (scheme == NULL)
        return error_set(error, NODE_ERROR_INVALID, "the URL has no scheme");

    const char *rest = text + strlen(scheme) + 1;
    size_t authority_length = 0;
    if (g_str_has_prefix(rest, "//")) {
        rest += 2;
        authority_length = strcspn(rest, "/?#");
    } else if (*rest != '/') {
        return error_set(error, NODE_ERROR_INVALID, "the %s: URL's path is not absolute", scheme);
    }
    const char *encoded = rest + authority_length;
    g_autofree char *path = g_uri_unescape_segment(encoded, encoded + strcspn(encoded, "?#"), NULL);
    if (path == NULL)
        return error_set(error, NODE_ERROR_INVALID, "the URL has a malformed %% escape");
    *url = (Url){g_ascii_strdown(scheme, -1), g_strndup(rest, authority_length), normalize(path)};
    return true;
}

void url_clear(Url *url)
{
    g_clear_pointer(&url->scheme, g_free);
    g_clear_pointer(&url->authority, g_free);
    g_clear_pointer(&url->path, g_free);
}

char *url_join_path(const char *directory, const char *below)
{
    return g_strconcat(directory, *below == '\0' || g_str_has_suffix(directory, "/") ? "" : "/", below, NULL);
}
