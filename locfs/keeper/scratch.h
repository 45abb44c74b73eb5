/* Users' native directories, and the mounts that put them into the FUSE tree. Helper only: every call can
 * block, on the disk or on the worker. The contracts are those of grant.h. */
#pragma once
#include "locfs/keeper/volume.h"

typedef struct {
    const char *user, *application;
    uint64_t scope_id;
    uid_t uid;
    gid_t gid;
} Tenant;

bool scratch_mount_user(const Volume *volume, const Settings *settings, const Tenant *tenant, GError **error);
bool scratch_mount_application(const Volume *volume, const Settings *settings, const Tenant *tenant,
                               GError **error);
bool scratch_remove_application(const Volume *volume, const Tenant *tenant, GError **error);

/* Calls `visit` for each directory in any user's appcache. */
void scratch_visit_applications(const Volume *volume, void (*visit)(const Tenant *tenant, void *data),
                                void *data);
bool scratch_application_is_mounted(const Volume *volume, const Tenant *tenant);

/* Detaches every user's directory, with all mounts in it. */
bool scratch_detach_all(const Volume *volume, GError **error);
