/* Daemons log with g_message, g_warning and g_debug: one line each, with time and level, on stderr. */
#pragma once

/* Control characters in a message are escaped. G_MESSAGES_DEBUG=all turns g_debug on. */
void log_init(const char *program);
