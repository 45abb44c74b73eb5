#include "nmd/shuffle/request.h"
#include <http_parser.h>
#include <string.h>

typedef struct {
    NmShuffleRequest request;
    http_parser http;
    size_t size;
    GString *field, *value;
    bool has_value, is_mapreduce, has_our_version, complete;
} Parser;

typedef struct {
    unsigned n_jobs, n_reduces, n_keep_alives;
    bool bad_reduce;
} Parameters;

static void end_header(Parser *parser)
{
    const char *field = parser->field->str;
    const char *value = g_strchomp(parser->value->str);

    if (g_ascii_strcasecmp(field, "name") == 0)
        parser->is_mapreduce = g_str_equal(value, "mapreduce");
    else if (g_ascii_strcasecmp(field, "version") == 0)
        parser->has_our_version = g_str_equal(value, "1.0.0");
    else if (g_ascii_strcasecmp(field, "UrlHash") == 0 && parser->request.url_hash == NULL)
        parser->request.url_hash = g_strdup(value);
    g_string_truncate(parser->field, 0);
    g_string_truncate(parser->value, 0);
    parser->has_value = false;
}

static int on_url(http_parser *http, const char *data, size_t size)
{
    Parser *parser = http->data;

    g_string_append_len(parser->request.target, data, (gssize)size);
    return 0;
}

static int on_field(http_parser *http, const char *data, size_t size)
{
    Parser *parser = http->data;

    if (parser->has_value)
        end_header(parser);
    g_string_append_len(parser->field, data, (gssize)size);
    return 0;
}

static int on_value(http_parser *http, const char *data, size_t size)
{
    Parser *parser = http->data;

    parser->has_value = true;
    g_string_append_len(parser->value, data, (gssize)size);
    return 0;
}

static int on_complete(http_parser *http)
{
    Parser *parser = http->data;

    end_header(parser);
    parser->complete = true;
    http_parser_pause(http, 1);
    return 0;
}

static void take_parameter(NmShuffleRequest *request, Parameters *seen, const char *name, char *value)
{
    if (g_str_equal(name, "map")) {
        while (value != NULL)
            g_ptr_array_add(request->maps, g_strdup(strsep(&value, ",")));
    } else if (g_str_equal(name, "job")) {
        if (seen->n_jobs++ == 0)
            request->job = g_strdup(value);
    } else if (g_str_equal(name, "reduce")) {
        gint64 number = 0;

        seen->n_reduces++;
        seen->bad_reduce = !g_ascii_string_to_signed(value, 10, INT32_MIN, INT32_MAX, &number, NULL);
        request->reduce = (int32_t)number;
    } else if (g_str_equal(name, "keepAlive")) {
        request->keep_alive = seen->n_keep_alives++ == 0 && g_ascii_strcasecmp(value, "true") == 0;
    }
}

/* Returns what is wrong with the query, or NULL. */
static const char *parse_query(NmShuffleRequest *request)
{
    const char *mark = strchr(request->target->str, '?');
    g_autofree char *query = g_strdup(mark != NULL ? mark + 1 : "");
    Parameters seen = {};

    for (char *rest = query; rest != NULL;) {
        char *escaped = strsep(&rest, "&");
        const char *name = strsep(&escaped, "=");
        g_autofree char *value = g_uri_unescape_string(escaped != NULL ? escaped : "", NULL);

        if (value == NULL)
            return "Bad escape in a parameter";
        take_parameter(request, &seen, name, value);
    }
    if (request->maps->len == 0 || seen.n_reduces == 0 || seen.n_jobs == 0)
        return "Required param job, map and reduce";
    if (seen.n_reduces > 1 || seen.n_jobs > 1)
        return "Too many job/reduce parameters";
    return seen.bad_reduce ? "Bad reduce parameter" : NULL;
}

static void conclude(NmShuffleRequest *request, int status, const char *refusal)
{
    request->status = status;
    request->refusal = refusal;
}

static void validate(Parser *parser)
{
    NmShuffleRequest *request = &parser->request;

    if (parser->http.method != HTTP_GET) {
        conclude(request, HTTP_STATUS_METHOD_NOT_ALLOWED, "");
    } else if (!parser->is_mapreduce || !parser->has_our_version) {
        conclude(request, HTTP_STATUS_BAD_REQUEST, "Incompatible shuffle request version");
    } else {
        const char *fault = parse_query(request);

        conclude(request, fault != NULL ? HTTP_STATUS_BAD_REQUEST : HTTP_STATUS_OK, fault);
    }
}

size_t nm_shuffle_request_feed(NmShuffleRequest *request, const char *data, size_t size)
{
    static const http_parser_settings callbacks = {.on_url = on_url,
                                                   .on_header_field = on_field,
                                                   .on_header_value = on_value,
                                                   .on_message_complete = on_complete};
    Parser *parser = (Parser *)request;

    /* The parser takes an empty piece for the end of the stream. */
    if (size == 0)
        return 0;
    size_t used = http_parser_execute(&parser->http, &callbacks, data,
                                      MIN(size, NM_SHUFFLE_REQUEST_MAX - parser->size));
    parser->size += used;
    if (parser->complete)
        validate(parser);
    else if (HTTP_PARSER_ERRNO(&parser->http) != HPE_OK)
        conclude(request, HTTP_STATUS_BAD_REQUEST, "Malformed request");
    else if (parser->size == NM_SHUFFLE_REQUEST_MAX)
        conclude(request, HTTP_STATUS_BAD_REQUEST, "Request too long");
    return used;
}

NmShuffleRequest *nm_shuffle_request_new(void)
{
    Parser *parser = g_new0(Parser, 1);

    http_parser_init(&parser->http, HTTP_REQUEST);
    parser->http.data = parser;
    parser->field = g_string_new(NULL);
    parser->value = g_string_new(NULL);
    parser->request.target = g_string_new(NULL);
    parser->request.maps = g_ptr_array_new_with_free_func(g_free);
    return &parser->request;
}

void nm_shuffle_request_free(NmShuffleRequest *request)
{
    Parser *parser = (Parser *)request;

    g_string_free(parser->field, true);
    g_string_free(parser->value, true);
    g_string_free(request->target, true);
    g_ptr_array_unref(request->maps);
    g_free(request->url_hash);
    g_free(request->job);
    g_free(parser);
}
