/* Where the daemons' binaries are. */
#pragma once
#include <glib.h>

/* Looks beside nmctl, then in the sibling folder that a build tree has, then on PATH. */
char *program_find(const char *name, GError **error);
