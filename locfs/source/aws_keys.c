#include "locfs/source/aws_keys.h"
#include "common/error.h"
#include "locfs/source/hadoop_web.h"
#include <string.h>

#define PROVIDERS_SETTING "aws.credentials.provider"
#define DEFAULT_PROVIDERS "SimpleAWSCredentialsProvider,EnvironmentVariableCredentialsProvider"
#define METADATA_ENDPOINT "http://169.254.169.254"

enum {
    /* EC2 hands out new keys at least five minutes before the old ones end. */
    INSTANCE_KEYS_LIFETIME_S = 240
};

struct AwsKeyCache {
    GMutex lock;
    AwsKeys keys;
    int64_t expires_us;
};

void aws_keys_clear(AwsKeys *keys)
{
    g_clear_pointer(&keys->id, g_free);
    g_clear_pointer(&keys->secret, g_free);
    g_clear_pointer(&keys->session_token, g_free);
}

AwsKeyCache *aws_key_cache_new(void)
{
    AwsKeyCache *cache = g_new0(AwsKeyCache, 1);

    g_mutex_init(&cache->lock);
    return cache;
}

void aws_key_cache_free(AwsKeyCache *cache)
{
    aws_keys_clear(&cache->keys);
    g_mutex_clear(&cache->lock);
    g_free(cache);
}

static bool is_set(const char *value)
{
    return value != NULL && *value != '\0';
}

const char *aws_get_setting(const Visit *visit, const char *name, const char *fallback)
{
    g_autofree char *own_key = g_strconcat("fs.s3a.bucket.", visit->url.authority, ".", name, NULL);
    g_autofree char *key = g_strconcat("fs.s3a.", name, NULL);
    const char *value = conf_get(visit->sources->conf, own_key, NULL);

    if (!is_set(value))
        value = conf_get(visit->sources->conf, key, NULL);
    return is_set(value) ? value : fallback;
}

/* False, changing nothing, unless there are both an id and a secret. */
static bool set_keys(AwsKeys *keys, const char *id, const char *secret, const char *session_token)
{
    if (!is_set(id) || !is_set(secret))
        return false;
    aws_keys_clear(keys);
    *keys = (AwsKeys){g_strdup(id), g_strdup(secret), is_set(session_token) ? g_strdup(session_token) : NULL};
    return true;
}

static char *ask_instance(Visit *visit, const char *method, const char *path, const char *header,
                          GError **error)
{
    const char *endpoint = g_getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    g_autofree char *url = url_join_path(is_set(endpoint) ? endpoint : METADATA_ENDPOINT, path);
    const HttpRequest request = {.url = url, .method = method, .headers = {header}, .bypass_proxy = true};
    g_autoptr(HttpReply) reply = http_open(visit->sources->http, &request, visit->cancel, error);
    char *text = reply != NULL && http_reply_check(reply, error) ? http_reply_read_text(reply, error) : NULL;

    return text != NULL ? g_strstrip(text) : NULL;
}

static bool fetch_instance_keys(Visit *visit, AwsKeys *keys, GError **error)
{
    const char *roles = "latest/meta-data/iam/security-credentials/";
    g_autofree char *token =
        ask_instance(visit, "PUT", "latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60", error);
    if (token == NULL)
        return false;

    g_autofree char *header = g_strconcat("X-aws-ec2-metadata-token: ", token, NULL);
    g_autofree char *role = ask_instance(visit, NULL, roles, header, error);
    if (role == NULL)
        return false;

    g_autofree char *encoded = g_uri_escape_string(role, "+=,@", false);
    g_autofree char *path = g_strconcat(roles, encoded, NULL);
    g_autofree char *text = ask_instance(visit, NULL, path, header, error);
    if (text == NULL)
        return false;

    g_autoptr(json_t) json = json_loads(text, 0, NULL);
    return set_keys(keys, json_string_value(json_object_get(json, "AccessKeyId")),
                    json_string_value(json_object_get(json, "SecretAccessKey")),
                    json_string_value(json_object_get(json, "Token"))) ||
           error_set(error, NODE_ERROR_CORRUPT, "the answer holds no keys");
}

static bool get_instance_keys(Visit *visit, AwsKeys *keys, GError **error)
{
    AwsKeyCache *cache = visit->sources->aws_keys;

    g_mutex_lock(&cache->lock);
    bool fresh = g_get_monotonic_time() < cache->expires_us &&
                 set_keys(keys, cache->keys.id, cache->keys.secret, cache->keys.session_token);
    g_mutex_unlock(&cache->lock);
    if (fresh)
        return true;
    if (!fetch_instance_keys(visit, keys, error)) {
        g_prefix_error(error, "cannot get the EC2 instance's keys: ");
        return false;
    }
    g_mutex_lock(&cache->lock);
    set_keys(&cache->keys, keys->id, keys->secret, keys->session_token);
    cache->expires_us = g_get_monotonic_time() + INSTANCE_KEYS_LIFETIME_S * G_TIME_SPAN_SECOND;
    g_mutex_unlock(&cache->lock);
    return true;
}

bool aws_keys_find(Visit *visit, AwsKeys *keys, GError **error)
{
    g_auto(GStrv) providers =
        g_strsplit(aws_get_setting(visit, PROVIDERS_SETTING, DEFAULT_PROVIDERS), ",", -1);

    for (char **provider = providers; *provider != NULL; provider++) {
        const char *dot = strrchr(g_strstrip(*provider), '.');
        const char *name = dot != NULL ? dot + 1 : *provider;

        if (g_str_equal(name, "SimpleAWSCredentialsProvider") ||
            g_str_equal(name, "TemporaryAWSCredentialsProvider")) {
            if (set_keys(keys, aws_get_setting(visit, "access.key", NULL),
                         aws_get_setting(visit, "secret.key", NULL),
                         aws_get_setting(visit, "session.token", NULL)))
                return true;
        } else if (g_str_equal(name, "EnvironmentVariableCredentialsProvider")) {
            if (set_keys(keys, g_getenv("AWS_ACCESS_KEY_ID"), g_getenv("AWS_SECRET_ACCESS_KEY"),
                         g_getenv("AWS_SESSION_TOKEN")))
                return true;
        } else if (g_str_equal(name, "IAMInstanceCredentialsProvider") ||
                   g_str_equal(name, "InstanceProfileCredentialsProvider")) {
            return get_instance_keys(visit, keys, error);
        } else if (*name != '\0') {
            return g_str_has_prefix(name, "Anonymous") ||
                   error_set(error, NODE_ERROR_UNSUPPORTED, "fs.s3a.%s: %s is not supported",
                             PROVIDERS_SETTING, name);
        }
    }
    return error_set(error, NODE_ERROR_DENIED,
                     "no AWS credentials: set fs.s3a.access.key and fs.s3a.secret.key, or name "
                     "IAMInstanceCredentialsProvider or AnonymousAWSCredentialsProvider in fs.s3a.%s",
                     PROVIDERS_SETTING);
}
