/* The parts of a resource's URL. */
#pragma once
#include <glib.h>

/* The scheme and the authority. */
char *url_get_authority(const char *url);

/* The last part of the path, decoded. */
char *url_get_name(const char *url, GError **error);

/* For logs and for other users: without the user, the password and the query, which may hold a signature. */
char *url_without_secrets(const char *url);
