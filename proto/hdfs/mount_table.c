#include "proto/hdfs/mount_table.h"
#include "common/error.h"
#include <string.h>

static void replace(char **field, char *value)
{
    g_free(*field);
    *field = value;
}

/* Hadoop's configuration holds paths as they are, where a URL would encode them. */
static bool parse_unencoded(const char *text, Url *url, GError **error)
{
    g_autofree char *encoded = g_uri_escape_string(text, ":/@[]", false);

    return url_parse(encoded, url, error);
}

static bool parse_default(const Conf *conf, Url *url, GError **error)
{
    g_autoptr(GError) failure = NULL;

    return parse_unencoded(conf_get(conf, "fs.defaultFS", "file:///"), url, &failure) ||
           conf_reject(conf, "fs.defaultFS", error, "%s", failure->message);
}

static bool fill_authority(const Conf *conf, Url *url, GError **error)
{
    g_auto(Url) standard = {};

    if (*url->authority != '\0' || g_str_equal(url->scheme, "file"))
        return true;
    if (!parse_default(conf, &standard, error))
        return false;
    if (g_str_equal(standard.scheme, url->scheme))
        replace(&url->authority, g_steal_pointer(&standard.authority));
    return true;
}

static const char *get_link(const Conf *conf, const char *prefix, const char *kind, const char *path)
{
    g_autofree char *key = g_strconcat(prefix, kind, path, NULL);

    return conf_get(conf, key, NULL);
}

/* Returns the target, and how much of the path it stands for. */
static const char *find_link(const Conf *conf, const char *prefix, const char *path, size_t *covered)
{
    for (*covered = strlen(path); *covered > 0; (*covered)--) {
        if (path[*covered] != '/' && path[*covered] != '\0')
            continue;
        g_autofree char *mount_point = g_strndup(path, *covered);
        g_autofree char *with_slash = g_strconcat(mount_point, "/", NULL);
        const char *target = get_link(conf, prefix, "link.", mount_point);

        if (target == NULL)
            target = get_link(conf, prefix, "link.", with_slash);
        if (target != NULL)
            return target;
    }
    const char *root = get_link(conf, prefix, "linkMergeSlash", "");
    return root != NULL ? root : get_link(conf, prefix, "linkFallback", "");
}

/* Such links could claim any path, so no other link of their table can be trusted. */
static bool refuse_other_links(const Conf *conf, const char *prefix, GError **error)
{
    static const char *const kinds[] = {"linkRegex", "linkNfly", "linkMerge."};

    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        g_autofree char *start = g_strconcat(prefix, kinds[i], NULL);
        g_auto(GStrv) keys = conf_get_keys(conf, start);

        if (keys[0] != NULL)
            return error_set(error, NODE_ERROR_UNSUPPORTED, "%s: this kind of viewfs link is not supported",
                             keys[0]);
    }
    return true;
}

static bool follow_link(const Conf *conf, Url *url, GError **error)
{
    const char *table = *url->authority != '\0'
                            ? url->authority
                            : conf_get(conf, "fs.viewfs.mounttable.default.name.key", "default");
    g_autofree char *prefix = g_strdup_printf("fs.viewfs.mounttable.%s.", table);
    size_t covered;

    if (!refuse_other_links(conf, prefix, error))
        return false;
    const char *target = find_link(conf, prefix, url->path, &covered);
    if (target == NULL)
        return error_set(error, NODE_ERROR_NOT_FOUND, "no link in %s* covers %s", prefix, url->path);

    g_autofree char *joined = g_strconcat(target, "/", url->path + covered, NULL);
    url_clear(url);
    if (!parse_unencoded(joined, url, error)) {
        g_prefix_error(error, "viewfs link to %s: ", target);
        return false;
    }
    return !g_str_equal(url->scheme, "viewfs") ||
           error_set(error, NODE_ERROR_UNSUPPORTED, "a viewfs link leads to viewfs again: %s", target);
}

bool mount_table_resolve(const Conf *conf, const char *text, Url *url, GError **error)
{
    g_autofree char *qualified = NULL;

    *url = (Url){};
    if (*text == '/') {
        g_auto(Url) standard = {};
        g_autofree char *encoded = g_uri_escape_string(text, "/", false);

        if (!parse_default(conf, &standard, error))
            return false;
        text = qualified = g_strconcat(standard.scheme, "://", standard.authority, encoded, NULL);
    }
    return url_parse(text, url, error) && fill_authority(conf, url, error) &&
           (!g_str_equal(url->scheme, "viewfs") || follow_link(conf, url, error));
}
