#include "nmd/logs/remote.h"
#include "common/error.h"
#include "nmd/yarn/ids.h"
#include <grp.h>
#include <string.h>

enum {
    BUCKETS = 10000,
    GROUP_ENTRY_MAX = 1 << 20,
};

char *nm_remote_logs_get_dir(const NmRemoteLogs *remote, const char *user, const char *application)
{
    Yarn__ApplicationId id = YARN__APPLICATION_ID__INIT;

    nm_application_id_parse(application, &id);

    g_autofree char *bucket = g_strdup_printf("bucket-%s/%04d", remote->settings->suffix, id.id % BUCKETS);
    return g_build_filename(remote->root, user, bucket, application, NULL);
}

static char *name_of_group(gid_t gid)
{
    g_autofree char *buffer = g_malloc(GROUP_ENTRY_MAX);
    struct group entry, *found = NULL;

    getgrgid_r(gid, &entry, buffer, GROUP_ENTRY_MAX, &found);
    return found != NULL ? g_strdup(found->gr_name) : NULL;
}

/* Every directory below inherits the root's group, by which history servers read the logs. */
static bool make_root(const NmRemoteLogs *remote, const HdfsSession *session, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(remote->root);
    g_autofree char *group = remote->settings->root_group != NULL ? g_strdup(remote->settings->root_group)
                                                                  : name_of_group(remote->node->gid);
    g_autoptr(GError) cause = NULL;

    if (!hdfs_session_make_dirs(session, parent, 0755, error) ||
        !hdfs_session_make_dirs(session, remote->root, 01777, error))
        return false;
    if (group != NULL && !hdfs_session_set_group(session, remote->root, group, &cause))
        g_warning("cannot give %s to the group %s: %s", remote->root, group, cause->message);
    return true;
}

static bool ensure_root(const NmRemoteLogs *remote, const HdfsSession *session, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Hdfs__HdfsFileStatus) status =
        namenode_get_status(session->namenode, &session->caller, remote->root, session->cancel, &cause);
    HdfsSession as_node = *session;

    if (status != NULL)
        return true;
    if (!error_is(cause, NODE_ERROR_NOT_FOUND)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    as_node.caller = (Caller){.user = remote->node->name, .is_node = true};
    return make_root(remote, &as_node, error);
}

bool nm_remote_logs_make_dir(const NmRemoteLogs *remote, const HdfsSession *session, const char *dir,
                             GError **error)
{
    if (ensure_root(remote, session, error) && hdfs_session_make_dirs(session, dir, 0770, error))
        return true;
    g_prefix_error(error, "cannot create %s: ", dir);
    return false;
}

bool nm_remote_logs_prune(const HdfsSession *session, const char *dir, const char *node_name, int64_t keep,
                          GError **error)
{
    g_autofree char *prefix = g_strconcat(node_name, "_", NULL);
    g_autoptr(GPtrArray) names = hdfs_session_list(session, dir, prefix, error);

    if (names == NULL)
        return false;
    /* Times have equally many digits, so the last names are the newest. */
    for (unsigned i = names->len; i > 0; i--) {
        const char *name = g_ptr_array_index(names, i - 1);
        g_autofree char *path = g_build_filename(dir, name, NULL);

        if (g_ascii_string_to_unsigned(name + strlen(prefix), 10, 0, G_MAXINT64, NULL, NULL) && keep-- <= 0 &&
            !hdfs_session_delete(session, path, error))
            return false;
    }
    return true;
}
