#include "locfs/source/kms.h"
#include "common/error.h"
#include "locfs/source/hadoop_web.h"
#include <string.h>

#define PROVIDER_KEY "hadoop.security.key.provider.path"

enum {
    DEFAULT_PORT = 9600
};

static char *find_provider(Visit *visit, NameNode *namenode, GError **error)
{
    g_autoptr(Hdfs__FsServerDefaults) defaults =
        namenode_get_defaults(namenode, &visit->caller, visit->cancel, error);

    if (defaults == NULL)
        return NULL;
    if (defaults->key_provider_uri != NULL && *defaults->key_provider_uri != '\0')
        return g_strdup(defaults->key_provider_uri);
    return g_strdup(conf_get(visit->sources->conf, PROVIDER_KEY, ""));
}

/* "a;b:port" stands for two servers. */
static GStrv split_servers(const char *servers)
{
    const char *port = servers + strcspn(servers, ":");
    g_autofree char *hosts = g_strndup(servers, (size_t)(port - servers));
    GStrv addresses = g_strsplit(hosts, ";", -1);

    for (char **address = addresses; *address != NULL; address++) {
        g_autofree char *host = *address;

        *address = g_strconcat(host, port, NULL);
    }
    return addresses;
}

static char *make_body(const Hdfs__FileEncryptionInfo *info)
{
    g_autofree char *iv = g_base64_encode(info->iv.data, info->iv.len);
    g_autofree char *key = g_base64_encode(info->key.data, info->key.len);
    g_autoptr(json_t) body = json_pack("{s:s,s:s,s:s}", "name", info->key_name, "iv", iv, "material", key);

    return json_dumps(body, JSON_COMPACT);
}

/* The KMS writes base64 in its URL-safe form, without padding. */
static GBytes *parse_key(const json_t *answer, GError **error)
{
    const char *material = json_string_value(json_object_get(answer, "material"));
    size_t size;

    if (material == NULL) {
        error_format(error, NODE_ERROR_CORRUPT, "the answer holds no key");
        return NULL;
    }
    g_autofree char *padded = g_strdup_printf("%s%.*s", material, (int)(-strlen(material) % 4), "===");
    uint8_t *key = g_base64_decode(g_strdelimit(g_strdelimit(padded, "-", '+'), "_", '/'), &size);
    return g_bytes_new_take(key, size);
}

GBytes *kms_decrypt_key(Visit *visit, NameNode *namenode, const Hdfs__FileEncryptionInfo *info,
                        GError **error)
{
    g_autofree char *provider = find_provider(visit, namenode, error);
    g_auto(Url) url = {};

    if (provider == NULL)
        return NULL;
    bool is_kms = url_parse(provider, &url, NULL) && g_str_equal(url.scheme, "kms") &&
                  g_regex_match_simple("^https?@[^:]", url.authority, 0, 0);
    if (!is_kms) {
        error_format(error, NODE_ERROR_UNSUPPORTED,
                     "the file is encrypted, and %s is not a kms://http[s]@ URL", PROVIDER_KEY);
        return NULL;
    }

    g_auto(GStrv) addresses = split_servers(strchr(url.authority, '@') + 1);
    const HadoopWebService service = {.uses_tls = g_str_has_prefix(url.authority, "https"),
                                      .addresses = (const char *const *)addresses,
                                      .active = &visit->sources->active_kms,
                                      .default_port = DEFAULT_PORT,
                                      .token_kind = "kms-dt",
                                      .token_service = provider,
                                      .token_in_header = true};
    g_autofree char *path = url_join_path(url.path, "v1/keyversion");
    g_autofree char *encoded = g_uri_escape_string(path, "/", false);
    g_autofree char *version = g_uri_escape_string(info->ez_key_version_name, NULL, false);
    g_autofree char *target = g_strconcat(encoded, "/", version, "/_eek?eek_op=decrypt", NULL);
    g_autofree char *body = make_body(info);
    g_autoptr(json_t) answer = hadoop_web_get_json(visit, &service, target, body, error);
    GBytes *key = answer == NULL ? NULL : parse_key(answer, error);

    if (key == NULL)
        g_prefix_error(error, "cannot get key %s from %s: ", info->key_name, provider);
    return key;
}
