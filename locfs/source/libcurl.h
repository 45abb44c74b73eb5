/* libcurl, loaded on first use. With the thirty libraries that it needs, it would otherwise cost every locfs
 * process megabytes of memory and milliseconds at start, and most nodes never fetch over HTTP. */
#pragma once
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <glib.h>

#define LIBCURL_FUNCTIONS(X) \
    X(global_init)           \
    X(getdate)               \
    X(easy_init)             \
    X(easy_reset)            \
    X(easy_setopt)           \
    X(easy_strerror)         \
    X(easy_cleanup)          \
    X(multi_init)            \
    X(multi_add_handle)      \
    X(multi_remove_handle)   \
    X(multi_perform)         \
    X(multi_poll)            \
    X(multi_info_read)       \
    X(multi_cleanup)         \
    X(slist_append)          \
    X(slist_free_all)

typedef struct {
#define LIBCURL_MEMBER(name) typeof(curl_##name) *name;
    LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
} Libcurl;

/* Thread-safe. The result lasts as long as the process. */
const Libcurl *libcurl_load(GError **error);
