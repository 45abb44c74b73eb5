/* What the keeper gives a worker, and what a worker may ask of it. */
#pragma once
#include "common/conf/accounts.h"
#include "common/conf/conf.h"
#include <fuse_lowlevel.h>

/* Under each mount, the real local dir holds .locfs/, with store/ (the worker's), scratch/<user> and
 * overlay/<boot>/<resource id>. The FUSE tree has an unlisted directory of that name too, with
 * scopes/<scope id>, a user's or an application's filecache, and trees/<content id>, an overlay's lower
 * layer. Its usercache/<user> is an empty mount point. */
#define LOCFS_HIDDEN ".locfs"
/* In that directory too. See locfs/fs/refresh.h. */
#define LOCFS_REFRESHED "refreshed"

typedef struct Grant Grant;

/* The worker's side of the program. The keeper runs it in a new process with one thread, still privileged.
 * It returns an exit status, after SIGTERM or a fatal error. The threads that serve the mounts go on until
 * the process ends, so what they use must not be freed. */
int locfs_worker_run(const Conf *conf, Grant *grant);

/* Disks are numbered in the order of yarn.nodemanager.local-dirs. Descriptors are borrowed. */
unsigned grant_get_disk_count(const Grant *grant);
const char *grant_get_disk_path(const Grant *grant, unsigned disk);
int grant_get_tracker_dir(const Grant *grant); /* <state dir>/tracker, which the worker's user owns */
int grant_get_listener(const Grant *grant);    /* the control socket, which outlives workers */
/* Peers with this uid, or 0, are administrators. */
uid_t grant_get_admin_uid(const Grant *grant);

/* Whether the disk's mount is another than the one that running containers were started on, so that they
 * have lost their files. It stays true, from worker to worker, until grant_forget_losses. */
bool grant_mount_was_lost(const Grant *grant, unsigned disk);
void grant_forget_losses(Grant *grant);

/* Becomes locfs.user for good, with no capability. */
bool grant_drop_privileges(Grant *grant, GError **error);

/* Serves one disk's mount on threads of its own until the process ends, beginning with the requests that
 * an earlier worker left unanswered. `ops` needs no init. A handler may keep a request and reply later
 * from any thread. A request that an earlier worker has answered can come again, and its reply then fails
 * with ENOENT. Returns NULL, without an error, if the disk could not be mounted; once it can, the keeper
 * replaces the worker. */
struct fuse_session *grant_serve(Grant *grant, unsigned disk, const struct fuse_lowlevel_ops *ops,
                                 void *userdata, GError **error);

/* Call once all disks are served. From then on the default main context shows the keeper that it runs. */
void grant_report_ready(Grant *grant);

/* Has the keeper shut this one connection down when the worker ends; -1 withdraws it. A thread that hangs on
 * a disk keeps a dead worker's descriptors open, so the peer might otherwise never notice. */
void grant_guard_connection(Grant *grant, int socket);

/* The keeper sends this worker SIGTERM, and then starts the binary now at its path, or unmounts and ends.
 * An upgrade is refused if that binary does not run. */
bool grant_request_upgrade(Grant *grant, GError **error);
bool grant_request_shutdown(Grant *grant, GError **error);

/* Privileged calls. Each blocks, may run on any thread but a FUSE one, beside any other, and is idempotent,
 * since a new worker repeats what it cannot know was done. The FUSE tree must already serve the paths.
 * All but the calls that delete or measure give up after locfs.disk.timeout-ms. */

/* Returns a descriptor of the disk's store/, creating it if need be. Fails while the disk is unusable. */
int grant_open_store(Grant *grant, unsigned disk, GError **error);

/* A SourceOpenFunc. Refuses localized resources, whatever lies in a .locfs, and special files. */
int grant_open_file(void *grant, const char *path, const Account *account, GError **error);

/* Mounts usercache/<user> and its filecache, with stock's owner and modes for the configured executor. */
bool grant_mount_user(Grant *grant, unsigned disk, const char *user, uint64_t scope_id, const Account *owner,
                      GError **error);

/* Makes appcache/<application> in a mounted user's directory, and mounts its filecache. */
bool grant_mount_application(Grant *grant, unsigned disk, const char *user, const char *application,
                             uint64_t scope_id, const Account *owner, GError **error);
/* Detaches every mount in that directory, and deletes it. */
bool grant_remove_application(Grant *grant, unsigned disk, const char *user, const char *application,
                              uint64_t scope_id, GError **error);
/* Deletes the directories of applications that are neither mounted nor on a line of `live`. A power cut can
 * bring deleted ones back, and a lost tracker forgets them. */
bool grant_remove_strays(Grant *grant, unsigned disk, const char *live, GError **error);

/* Mounts the resource's overlay over trees/<content id> at `target`, a path below the local dir. The root
 * gets that owner, mode 0700 and that time. Earlier writes are kept, unless the machine has booted since. */
bool grant_mount_overlay(Grant *grant, unsigned disk, uint64_t resource_id, uint64_t content_id,
                         const char *target, const Account *owner, int64_t mtime_ns, GError **error);
/* Detaches it if it is mounted and, with discard, deletes its writes. */
bool grant_unmount_overlay(Grant *grant, unsigned disk, uint64_t resource_id, const char *target,
                           bool discard, GError **error);
/* The disk space that its writes take. */
bool grant_measure_overlay(Grant *grant, unsigned disk, uint64_t resource_id, uint64_t *bytes,
                           GError **error);

/* Has the kernel list LOCFS_REFRESHED, which the worker must not touch itself. */
bool grant_list_refreshed(Grant *grant, unsigned disk, GError **error);

/* For a tracker that starts empty: detaches all mounts below the disk's, and deletes every overlay. */
bool grant_reset_disk(Grant *grant, unsigned disk, GError **error);
