/* The one GError domain of all three programs. A code says what a caller can do about the error. */
#pragma once
#include <glib.h>

#define NODE_ERROR node_error_quark()
GQuark node_error_quark(void);

typedef enum {
    NODE_ERROR_FAILED,
    NODE_ERROR_INVALID,
    NODE_ERROR_NOT_FOUND,
    NODE_ERROR_DENIED,
    NODE_ERROR_CHANGED,     /* a source is no longer the version that was checked */
    NODE_ERROR_CORRUPT,     /* bytes do not have the form or checksum that they claim */
    NODE_ERROR_UNAVAILABLE, /* refused, reset or busy: another attempt may succeed */
    NODE_ERROR_TIMED_OUT,
    NODE_ERROR_CANCELLED,
    NODE_ERROR_NO_SPACE,
    NODE_ERROR_DISK, /* a local disk failed or is read-only */
    NODE_ERROR_LIMIT,
    NODE_ERROR_UNSUPPORTED,
    NODE_ERROR_IN_USE,
    NODE_ERROR_BAD_EVENT,
} NodeError;

void error_format(GError **error, NodeError code, const char *format, ...) G_GNUC_PRINTF(3, 4);
void error_format_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Both evaluate to false, for `return error_set(...)`. error_set_errno takes the code from errno,
 * appends ": " and errno's text, and leaves errno as it was. */
#define error_set(...) (error_format(__VA_ARGS__), error_result())
#define error_set_errno(...) (error_format_errno(__VA_ARGS__), error_result())

static inline bool error_result(void)
{
    return false;
}

static inline bool error_is(const GError *error, NodeError code)
{
    return g_error_matches(error, NODE_ERROR, (int)code);
}
