/* locfs's mounts, as seen from outside. */
#pragma once
#include "common/conf/conf.h"

/* The local dirs that have locfs mounted on them, alive or dead, with symlinks resolved. */
GStrv mounts_find(const Conf *conf, GError **error);
