#include "tools/url.h"
#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* A colon may also be part of a file's name, but not before a slash. */
static bool is_url(const char *text)
{
    g_autofree char *scheme = g_uri_parse_scheme(text);

    return scheme != NULL && text[strlen(scheme) + 1] == '/';
}

/* Keeps what is encoded already. */
static char *encode_url(const char *text)
{
    g_autofree char *escaped = g_uri_escape_string(text, ":/?[]@!$&'()*+,;=%", false);
    GString *url = g_string_new(NULL);

    for (const char *c = escaped; *c != '\0'; c++) {
        g_string_append_c(url, *c);
        if (*c == '%' && !(g_ascii_isxdigit(c[1]) && g_ascii_isxdigit(c[2])))
            g_string_append(url, "25");
    }
    return g_string_free(url, false);
}

/* The directory is resolved, as ".." after a symlink is not what it seems. The last part is kept, since
 * its suffix says how to unpack it. */
static char *encode_path(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *dir = g_strndup(path, (size_t)(g_strrstr(path, name) - path));
    g_autofree char *real_dir = realpath(*dir != '\0' ? dir : ".", NULL);
    g_autofree char *absolute = g_canonicalize_filename(real_dir != NULL ? name : path, real_dir);
    g_autofree char *escaped = g_uri_escape_string(absolute, "/", false);

    return g_strconcat("file://", escaped, NULL);
}

static char *get_source_name(const char *url)
{
    g_autofree char *path = g_strndup(url, strcspn(url, "?"));
    g_autofree char *encoded = g_path_get_basename(path);
    char *name = g_uri_unescape_string(encoded, "/");

    return name != NULL ? name : g_steal_pointer(&encoded);
}

char *url_from_argument(const char *argument, char **name)
{
    const char *mark = is_url(argument)                            ? strchr(argument, '#')
                       : g_file_test(argument, G_FILE_TEST_EXISTS) ? NULL
                                                                   : strrchr(argument, '#');
    g_autofree char *source =
        g_strndup(argument, mark != NULL ? (size_t)(mark - argument) : strlen(argument));

    if (*source == '\0')
        return NULL;
    char *url = is_url(source) ? encode_url(source) : encode_path(source);

    if (name != NULL)
        *name = mark != NULL && mark[1] != '\0' ? g_strdup(mark + 1) : get_source_name(url);
    return url;
}
