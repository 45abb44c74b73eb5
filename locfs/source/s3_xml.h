/* The XML in which S3 answers. */
#pragma once
#include <glib.h>

/* The text of each element at `path` (such as "Contents/Key") below the root. NULL if `xml` is malformed. */
GStrv s3_xml_get_texts(const char *xml, const char *path);
