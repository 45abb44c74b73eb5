/* /conf: the keys that the site's files set, without their secrets. */
#include "nmd/web/document.h"
#include "nmd/web/routes.h"
#include <string.h>

/* Covers all of Hadoop's default patterns. The configured ones can only add to it. */
#define SENSITIVE                                                                                       \
    "(?i)secret|passw|\\.pass$|credential$|username$|token$|oauth|encryption|[._-](api|access|session|" \
    "private|account).?key|^fs\\.gs\\.(proxy|auth)|^fs\\.azure\\.sas|sensitive-config-keys"

enum {
    MIN_SECRET_LENGTH = 6
};

static bool is_sensitive(const GPtrArray *patterns, const char *key)
{
    for (unsigned i = 0; i < patterns->len; i++)
        if (g_regex_match(patterns->pdata[i], key, 0, NULL))
            return true;
    return false;
}

static void free_regex(void *regex)
{
    g_regex_unref(regex);
}

static GPtrArray *compile_patterns(const Conf *conf)
{
    g_auto(GStrv) configured =
        g_strsplit_set(conf_get(conf, "hadoop.security.sensitive-config-keys", ""), ", \t\r\n", -1);
    GPtrArray *patterns = g_ptr_array_new_with_free_func(free_regex);

    g_ptr_array_add(patterns, g_regex_new(SENSITIVE, 0, 0, NULL));
    for (char **text = configured; *text != NULL; text++) {
        if (**text == '\0')
            continue;
        /* What a broken pattern was to hide is unknown, so it hides everything. */
        GRegex *regex = g_regex_new(*text, 0, 0, NULL);
        g_ptr_array_add(patterns, regex != NULL ? regex : g_regex_new("", 0, 0, NULL));
    }
    return patterns;
}

/* A variable may have copied a secret into another value, and JVM options and URLs may hold their own. */
static bool holds_secret(const char *value, const GPtrArray *secrets)
{
    for (unsigned i = 0; i < secrets->len; i++)
        if (strstr(value, secrets->pdata[i]) != NULL)
            return true;
    return g_regex_match_simple("(?i)(passw|secret|token)[\\w.-]*=|://[^/@\\s]*:[^/@\\s]*@", value,
                                G_REGEX_RAW, 0);
}

static json_t *describe(const Conf *conf, const char *key, bool hidden, bool as_json)
{
    const char *origin = conf_get_origin(conf, key), *line = origin != NULL ? strrchr(origin, ':') : NULL;
    g_autofree char *path =
        line != NULL ? g_strndup(origin, (size_t)(line - origin)) : g_strdup("programmatically");
    g_autofree char *source = g_path_get_basename(path);
    const char *value = !hidden ? conf_get_raw(conf, key, "") : as_json ? "<redacted>" : "******";

    return json_pack("{so so sb so}", as_json ? "key" : "name", nm_json_text(key), "value",
                     nm_json_text(value), as_json ? "isFinal" : "final", conf_is_final(conf, key),
                     as_json ? "resource" : "source", nm_json_text(source));
}

static json_t *describe_all(const Conf *conf, const char *only, bool as_json)
{
    g_auto(GStrv) keys = conf_get_keys(conf, "");
    g_autoptr(GPtrArray) patterns = compile_patterns(conf), secrets = g_ptr_array_new();
    json_t *rows = json_array();

    for (char **key = keys; *key != NULL; key++) {
        const char *value = conf_get(conf, *key, "");
        if (strlen(value) >= MIN_SECRET_LENGTH && is_sensitive(patterns, *key))
            g_ptr_array_add(secrets, (void *)value);
    }
    for (char **key = keys; *key != NULL; key++) {
        if (only != NULL && strcmp(only, *key) != 0)
            continue;
        bool hidden = is_sensitive(patterns, *key) || holds_secret(conf_get(conf, *key, ""), secrets);
        json_array_append_new(rows, describe(conf, *key, hidden, as_json));
    }
    return rows;
}

void nm_conf_page_get(const NmVisit *visit)
{
    const char *accept = nm_http_get_header(visit->http, "Accept"),
               *name = nm_http_get_parameter(visit->http, "name");
    bool as_json = accept != NULL && strstr(accept, "json") != NULL;
    const char *only = name != NULL && *name != '\0' ? name : NULL;
    g_autoptr(json_t) rows = describe_all(visit->site->conf, only, as_json);

    if (only != NULL && json_array_size(rows) == 0)
        nm_http_reply(visit->http, 404, HTTP_TEXT, "No file sets that property.\n");
    else if (!as_json)
        nm_document_reply_xml(visit, 200, "configuration", json_pack("{sO}", "property", rows));
    else if (only != NULL)
        nm_visit_reply_json(visit, 200, json_pack("{sO}", "property", json_array_get(rows, 0)));
    else
        nm_visit_reply_json(visit, 200, json_pack("{sO}", "properties", rows));
}
