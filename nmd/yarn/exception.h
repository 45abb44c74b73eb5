/* Errors that reach a client as a Java exception, whose class decides what the client does next. */
#pragma once
#include "common/error.h"

#define NM_EXCEPTION nm_exception_quark()
GQuark nm_exception_quark(void);

typedef enum {
    NM_EXCEPTION_YARN,
    NM_EXCEPTION_INVALID_TOKEN,
    NM_EXCEPTION_INVALID_CONTAINER,
    NM_EXCEPTION_INVALID_AUX_SERVICE,
    NM_EXCEPTION_NOT_YET_READY, /* the client tries again */
} NmException;

/* Evaluates to false, like error_set. */
#define nm_exception_set(error, exception, ...) \
    (g_set_error(error, NM_EXCEPTION, exception, __VA_ARGS__), error_result())

/* An error of any other domain is a YarnException. */
const char *nm_exception_get_class(const GError *error);
