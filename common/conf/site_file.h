/* The XML of a *-site.xml file. Private to conf.c. */
#pragma once
#include <glib.h>

typedef struct {
    const char *name;
    const char *value; /* NULL if absent or empty */
    bool final;
    const char *origin; /* FILE:LINE */
} SiteProperty;

/* The property is borrowed for the call. */
typedef void (*SitePropertyFunc)(const SiteProperty *property, void *data);

/* Reports the properties of dir/name and of the files it includes, in order. A missing file has none. */
bool site_file_read(const char *dir, const char *name, SitePropertyFunc on_property, void *data,
                    GError **error);
