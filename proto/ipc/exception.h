/* Java exceptions that Hadoop's servers report. */
#pragma once
#include <glib.h>

/* Sets the error that stands for one, as rpc_client_call describes, and returns false. */
bool exception_to_error(const char *class_name, const char *message, GError **error);
