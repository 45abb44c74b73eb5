/* What the configuration makes of a URL: fs.defaultFS and the viewfs mount tables. */
#pragma once
#include "common/conf/conf.h"
#include "proto/hdfs/url.h"

/* Parses `text`, fills in a missing authority from fs.defaultFS, and follows a viewfs link to its target.
 * A bare absolute path, which is not percent-encoded, is on the default file system.
 * *url is to be cleared even after a failure. */
bool mount_table_resolve(const Conf *conf, const char *text, Url *url, GError **error);
