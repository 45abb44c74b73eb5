/* Hadoop's service-level authorization for the node's port: lists of users and hosts to admit and to block.
 */
#pragma once
#include "common/conf/conf.h"

typedef struct NmServiceAcl NmServiceAcl;

/* Resolves the host names in the lists. Unless hadoop.security.authorization is on, it admits everyone. */
NmServiceAcl *nm_service_acl_new(const Conf *conf, GError **error);
void nm_service_acl_free(NmServiceAcl *acl);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmServiceAcl, nm_service_acl_free)

/* `user` belongs to no group, and `address` is numeric. */
bool nm_service_acl_check(const NmServiceAcl *acl, const char *user, const char *address, GError **error);
