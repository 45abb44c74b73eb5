/* A Hadoop file system's URL, in parts. */
#pragma once
#include <glib.h>

typedef struct {
    char *scheme;    /* lower case */
    char *authority; /* as written; "" if there is none */
    char *path;      /* decoded, absolute, with no empty, "." or ".." part and no slash at the end */
} Url;

/* Parses a percent-encoded URL. A query is left out. *url is to be cleared even after a failure. */
bool url_parse(const char *text, Url *url, GError **error);
void url_clear(Url *url);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Url, url_clear)

/* `directory`, with `below` added unless that is empty. */
char *url_join_path(const char *directory, const char *below);
