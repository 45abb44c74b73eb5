/* Hadoop's access control lists. */
#pragma once
#include "common/conf/conf.h"

/* `acl` is "*", or "user,user group,group", where a leading space means no user. Groups are those of
 * hadoop.user.group.static.mapping.overrides, or else the user's Unix groups, so this may block. */
bool nm_acl_allows(const Conf *conf, const char *acl, const char *user);
