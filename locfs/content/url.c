#include "locfs/content/url.h"
#include "common/error.h"

char *url_get_authority(const char *url)
{
    const char *slashes = strstr(url, "//");
    const char *start = slashes == NULL ? url : slashes + 2;

    return g_strndup(url, (size_t)(start - url) + strcspn(start, "/?"));
}

char *url_get_name(const char *url, GError **error)
{
    g_autofree char *path = NULL;

    if (!g_uri_split(url, G_URI_FLAGS_PARSE_RELAXED | G_URI_FLAGS_ENCODED, NULL, NULL, NULL, NULL, &path,
                     NULL, NULL, error))
        return NULL;
    g_autofree char *encoded = g_path_get_basename(path);
    g_autofree char *name = g_uri_unescape_string(encoded, "/");

    if (name == NULL || g_str_equal(name, "/") || g_str_equal(name, ".") || g_str_equal(name, ".."))
        error_format(error, NODE_ERROR_INVALID, "the URL does not end in a name");
    else if (strlen(name) > NAME_MAX)
        error_format(error, NODE_ERROR_LIMIT, "the name is longer than %d bytes", NAME_MAX);
    else
        return g_steal_pointer(&name);
    return NULL;
}

char *url_without_secrets(const char *url)
{
    g_autofree char *authority = url_get_authority(url);
    const char *path = url + strlen(authority), *host = strrchr(authority, '@');
    int scheme_length = host == NULL ? 0 : (int)MIN(strcspn(authority, "/") + 2, (size_t)(host - authority));

    return g_strdup_printf("%.*s%s%.*s", scheme_length, authority, host == NULL ? authority : host + 1,
                           (int)strcspn(path, "?"), path);
}
