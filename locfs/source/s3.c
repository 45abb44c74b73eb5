/* s3a: and s3: sources. A directory is a prefix, and its time is 0. */
#include "common/error.h"
#include "locfs/source/aws_keys.h"
#include "locfs/source/s3_xml.h"
#include "locfs/source/web.h"
#include <string.h>

#define DEFAULT_REGION "us-east-1"
#define EMPTY_BODY_HEADER \
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

enum {
    MAX_BUCKETS = 1024
};

typedef struct {
    WebObject object;
    AwsKeys keys;
    char *url, *scope, *token_header;
} Signed;

static void signed_clear(Signed *request)
{
    aws_keys_clear(&request->keys);
    g_free(request->url);
    g_free(request->scope);
    g_free(request->token_header);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Signed, signed_clear)

static char *recall_region(const Visit *visit)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&visit->sources->regions_lock);

    return g_strdup(g_hash_table_lookup(visit->sources->regions, visit->url.authority));
}

/* Asked in the wrong region, S3 names the right one. Returns whether to ask again. */
static bool learn_region(Visit *visit, const HttpReply *reply)
{
    const char *region = http_reply_get_header(reply, "x-amz-bucket-region");
    int status = http_reply_get_status(reply);

    if (region == NULL || (status != HTTP_MOVED && status != HTTP_BAD_REQUEST) ||
        !g_regex_match_simple("^[a-z0-9-]{1,40}$", region, 0, 0))
        return false;
    g_mutex_lock(&visit->sources->regions_lock);
    if (g_hash_table_size(visit->sources->regions) == MAX_BUCKETS)
        g_hash_table_remove_all(visit->sources->regions);
    g_hash_table_insert(visit->sources->regions, g_strdup(visit->url.authority), g_strdup(region));
    g_mutex_unlock(&visit->sources->regions_lock);
    return true;
}

static bool check_reply(Visit *visit, HttpReply *reply, GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (http_reply_get_header(reply, "x-amz-meta-x-amz-key-v2") != NULL ||
        http_reply_get_header(reply, "x-amz-meta-x-amz-key") != NULL)
        return error_set(error, NODE_ERROR_UNSUPPORTED,
                         "the object has client-side encryption, which is not supported");
    if (http_reply_check(reply, &failure))
        return true;

    /* The rest of the answer can quote the request, with its session token. */
    g_autofree char *text = http_reply_read_text(reply, NULL);
    g_auto(GStrv) codes = text == NULL ? NULL : s3_xml_get_texts(text, "Code");
    bool has_code = codes != NULL && codes[0] != NULL;
    return error_set(error, learn_region(visit, reply) ? NODE_ERROR_UNAVAILABLE : (NodeError)failure->code,
                     "%s%s%.100s", failure->message, has_code ? ": " : "", has_code ? codes[0] : "");
}

static bool is_true(const Visit *visit, const char *name, const char *fallback)
{
    return g_ascii_strcasecmp(aws_get_setting(visit, name, fallback), "true") == 0;
}

static char *get_region(const Visit *visit, const char *endpoint)
{
    const char *configured = aws_get_setting(visit, "endpoint.region", g_getenv("AWS_REGION"));
    g_autoptr(GRegex) pattern =
        g_regex_new("[.-]([a-z]{2}(-[a-z]+)+-\\d+)\\.(vpce\\.)?amazonaws\\.com", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    char *learned = recall_region(visit);

    if (learned != NULL)
        return learned;
    if (configured != NULL)
        return g_strdup(configured);
    if (endpoint != NULL && g_regex_match(pattern, endpoint, 0, &match))
        return g_match_info_fetch(match, 1);
    return g_strdup(DEFAULT_REGION);
}

/* With no slash at the end. */
static char *make_bucket_url(const Visit *visit, const char *endpoint, const char *region)
{
    const char *bucket = visit->url.authority;
    const char *separator = endpoint != NULL ? strstr(endpoint, "://") : NULL;
    g_autofree char *scheme =
        separator != NULL ? g_strndup(endpoint, (size_t)(separator - endpoint))
                          : g_strdup(is_true(visit, "connection.ssl.enabled", "true") ? "https" : "http");
    g_autofree char *server = endpoint == NULL ? g_strdup_printf("s3.%s.amazonaws.com", region)
                                               : g_strdup(separator != NULL ? separator + 3 : endpoint);
    g_autofree char *host = g_strndup(server, strcspn(server, ":/"));

    if (g_str_has_suffix(server, "/"))
        server[strlen(server) - 1] = '\0';
    /* No certificate covers a bucket's name with a dot in it. */
    if (is_true(visit, "path.style.access", "false") || strchr(bucket, '.') != NULL ||
        g_hostname_is_ip_address(host))
        return g_strdup_printf("%s://%s/%s", scheme, server, bucket);
    return g_strdup_printf("%s://%s.%s", scheme, bucket, server);
}

/* `target` is encoded, and its query sorted, as signing needs. */
static bool sign(Visit *visit, const char *target, Signed *request, GError **error)
{
    const char *bucket = visit->url.authority;

    if (!g_ascii_isalnum(*bucket) ||
        bucket[strspn(bucket, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-")] != '\0')
        return error_set(error, NODE_ERROR_INVALID, "the URL does not start with a bucket's name");
    if (!aws_keys_find(visit, &request->keys, error))
        return false;

    const char *endpoint = aws_get_setting(visit, "endpoint", NULL);
    g_autofree char *region = get_region(visit, endpoint);
    g_autofree char *bucket_url = make_bucket_url(visit, endpoint, region);
    request->url = g_strconcat(bucket_url, target, NULL);
    if (request->keys.id != NULL)
        request->scope = g_strdup_printf("aws:amz:%s:s3", region);
    if (request->keys.session_token != NULL)
        request->token_header = g_strconcat("x-amz-security-token: ", request->keys.session_token, NULL);
    request->object = (WebObject){.request = {.url = request->url,
                                              .headers = {EMPTY_BODY_HEADER, request->token_header},
                                              .aws_scope = request->scope,
                                              .aws_key_id = request->keys.id,
                                              .aws_secret = request->keys.secret},
                                  .check = check_reply,
                                  .has_time = true};
    return true;
}

static bool sign_object(Visit *visit, const char *path, Signed *request, GError **error)
{
    g_autofree char *target = g_uri_escape_string(path, "/", false);

    return sign(visit, target, request, error);
}

static SourceFile *describe_object(Visit *visit, const char *path, GError **error)
{
    g_auto(Signed) request = {};

    return sign_object(visit, path, &request, error) ? web_describe(visit, &request.object, error) : NULL;
}

typedef struct {
    GStrv keys, prefixes, next;
} Page;

static void page_clear(Page *page)
{
    g_strfreev(page->keys);
    g_strfreev(page->prefixes);
    g_strfreev(page->next);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Page, page_clear)

static char *make_prefix(const char *path)
{
    return g_strconcat(path + 1, path[1] != '\0' ? "/" : "", NULL);
}

static bool get_page(Visit *visit, const char *prefix, const char *position, Page *page, GError **error)
{
    g_autofree char *encoded = g_uri_escape_string(prefix, NULL, false);
    g_autofree char *token = position != NULL ? g_uri_escape_string(position, NULL, false) : NULL;
    g_autofree char *start =
        token != NULL ? g_strconcat("continuation-token=", token, "&", NULL) : g_strdup("");
    g_autofree char *target = g_strconcat("/?", start, "delimiter=%2F&list-type=2&prefix=", encoded, NULL);
    g_auto(Signed) request = {};

    if (!sign(visit, target, &request, error))
        return false;
    g_autoptr(HttpReply) reply =
        http_open(visit->sources->http, &request.object.request, visit->cancel, error);
    g_autofree char *xml =
        reply != NULL && check_reply(visit, reply, error) ? http_reply_read_text(reply, error) : NULL;
    if (xml == NULL)
        return false;
    *page = (Page){s3_xml_get_texts(xml, "Contents/Key"), s3_xml_get_texts(xml, "CommonPrefixes/Prefix"),
                   s3_xml_get_texts(xml, "NextContinuationToken")};
    return page->keys != NULL || error_set(error, NODE_ERROR_CORRUPT, "the listing is not XML");
}

static SourceFile *new_directory(void)
{
    return backend_new_file(true, MODE_OPEN_TO_ALL, 0, 0, "prefix");
}

static SourceFile *describe(Visit *visit, const char *path, GError **error)
{
    if (path[1] == '\0')
        return new_directory();

    g_autoptr(GError) failure = NULL;
    SourceFile *file = describe_object(visit, path, &failure);
    if (error_is(failure, NODE_ERROR_NOT_FOUND)) {
        g_autofree char *prefix = make_prefix(path);
        g_auto(Page) page = {};

        if (get_page(visit, prefix, NULL, &page, NULL) && (page.keys[0] != NULL || page.prefixes[0] != NULL))
            return new_directory();
    }
    if (file == NULL)
        g_propagate_error(error, g_steal_pointer(&failure));
    return file;
}

static bool add_entries(Visit *visit, const char *prefix, char **keys, GPtrArray *children, GError **error)
{
    for (; *keys != NULL; keys++) {
        /* An object named like the prefix only marks the directory. */
        if (!g_str_has_prefix(*keys, prefix) || g_str_equal(*keys, prefix))
            continue;
        bool is_dir = g_str_has_suffix(*keys, "/");
        g_autofree char *path = g_strdup_printf("/%.*s", (int)strlen(*keys) - (is_dir ? 1 : 0), *keys);
        SourceFile *child = is_dir ? new_directory() : describe_object(visit, path, error);

        if (child == NULL || !backend_add_child(children, child, path + 1 + strlen(prefix), error))
            return false;
    }
    return true;
}

static bool list(Visit *visit, const char *path, GPtrArray *children, GError **error)
{
    g_autofree char *prefix = make_prefix(path);
    g_autofree char *position = NULL;

    for (int count = 0; count < MAX_SOURCE_FILES / 100; count++) {
        g_auto(Page) page = {};

        if (!get_page(visit, prefix, position, &page, error) ||
            !add_entries(visit, prefix, page.keys, children, error) ||
            !add_entries(visit, prefix, page.prefixes, children, error))
            return false;
        if (page.next[0] == NULL || *page.next[0] == '\0')
            return true;
        g_free(position);
        position = g_strdup(page.next[0]);
    }
    return error_set(error, NODE_ERROR_LIMIT, "the listing of %s does not end", path);
}

static bool read_range(Visit *visit, const char *path, SourceFile *file, uint64_t offset, uint64_t length,
                       Sink *sink, GError **error)
{
    g_auto(Signed) request = {};

    return sign_object(visit, path, &request, error) &&
           web_read(visit, &request.object, file, offset, length, sink, error);
}

const Backend s3_backend = {.describe = describe, .list = list, .read = read_range};
