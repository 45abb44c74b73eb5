#include "locfs/fs/skeleton.h"
#include "locfs/fs/refresh.h"
#include "locfs/fs/tree.h"

typedef struct {
    char text[24];
} Number;

static Number format_id(uint64_t id)
{
    Number number;

    g_snprintf(number.text, sizeof number.text, "%" G_GUINT64_FORMAT, id);
    return number;
}

/* 0, which is no id, unless the name is a number as format_id writes it. */
static uint64_t parse_id(const char *name)
{
    uint64_t id = g_ascii_strtoull(name, NULL, 10);

    return g_str_equal(name, format_id(id).text) ? id : 0;
}

static Tracker__Resource *get_resource(const Disk *disk, DbView *view, uint64_t id)
{
    g_autoptr(Tracker__Resource) resource = db_get(view, DB_RESOURCES, db_key(id));

    return resource != NULL && g_str_equal(resource->disk, disk->path) ? g_steal_pointer(&resource) : NULL;
}

static fuse_ino_t get_resource_root(const Tracker__Resource *resource)
{
    return resource->writable ? inode_make(INODE_VIEW, resource->id, INDEX_ROOT)
                              : inode_make(INODE_CONTENT, resource->content_id, INDEX_ROOT);
}

static bool stat_scope(DbView *view, fuse_ino_t inode, struct stat *status)
{
    g_autoptr(Tracker__Scope) scope = db_get(view, DB_SCOPES, db_key(inode_get_id(inode)));

    if (scope == NULL)
        return inode_get_id(inode) == PUBLIC_SCOPE_ID;
    status->st_mode = S_IFDIR | (inode_get_kind(inode) == INODE_SCOPE ? 0710 : 0700);
    status->st_uid = scope->owner->uid;
    status->st_gid = scope->owner->gid;
    return true;
}

static bool stat_resource(const Disk *disk, DbView *view, fuse_ino_t inode, struct stat *status)
{
    g_autoptr(Tracker__Resource) resource = get_resource(disk, view, inode_get_id(inode));

    if (resource == NULL)
        return false;
    status->st_mode = S_IFDIR | (resource->visibility == LOCFS__VISIBILITY__PUBLIC ? 0755 : 0700);
    status->st_uid = resource->uid;
    status->st_gid = resource->gid;
    status->st_atim = status->st_mtim = status->st_ctim = timespec_from_ns(resource->created_ms * 1000000);
    return true;
}

bool skeleton_stat(const Disk *disk, DbView *view, fuse_ino_t inode, struct stat *status)
{
    const Account *node = disk->worker->settings.node_account;
    struct timespec now = timespec_from_ns(g_get_real_time() * 1000);

    /* A link count of 1 tells find and du that it does not count subdirectories. */
    *status = (struct stat){.st_ino = inode,
                            .st_mode = S_IFDIR | 0755,
                            .st_nlink = 1,
                            .st_uid = node->uid,
                            .st_gid = node->gid,
                            .st_atim = now,
                            .st_mtim = now,
                            .st_ctim = now};
    if (inode_get_kind(inode) == INODE_RESOURCE)
        return stat_resource(disk, view, inode, status);
    if (inode_get_kind(inode) != INODE_FIXED)
        return stat_scope(view, inode, status);
    if (inode >= FIXED_HIDDEN) {
        status->st_mode = S_IFDIR | 0700;
        status->st_uid = grant_get_admin_uid(disk->worker->grant);
    }
    return true;
}

static const struct {
    FixedDirectory parent;
    const char *name;
    fuse_ino_t inode;
} fixed_children[] = {
    {FIXED_ROOT, "filecache", (fuse_ino_t)INODE_SCOPE << INODE_ENTRY_BITS},
    {FIXED_ROOT, "usercache", FIXED_USERCACHE},
    {FIXED_ROOT, LOCFS_HIDDEN, FIXED_HIDDEN},
    {FIXED_HIDDEN, "scopes", FIXED_SCOPES},
    {FIXED_HIDDEN, "trees", FIXED_TREES},
    {FIXED_HIDDEN, LOCFS_REFRESHED, FIXED_REFRESHED},
};

static fuse_ino_t lookup_user(DbView *view, const char *name)
{
    g_autoptr(Tracker__Scope) scope = db_get(view, DB_USERS, db_key_bytes(name, strlen(name)));

    return scope == NULL ? 0 : inode_make(INODE_USER, scope->id, 0);
}

static fuse_ino_t lookup_fixed(DbView *view, fuse_ino_t parent, const char *name)
{
    if (parent == FIXED_USERCACHE)
        return lookup_user(view, name);
    if (parent == FIXED_SCOPES || parent == FIXED_TREES)
        return parse_id(name) == 0
                   ? 0
                   : inode_make(parent == FIXED_SCOPES ? INODE_SCOPE : INODE_CONTENT, parse_id(name), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(fixed_children); i++) {
        if (fixed_children[i].parent == parent && g_str_equal(fixed_children[i].name, name))
            return fixed_children[i].inode;
    }
    return 0;
}

fuse_ino_t skeleton_lookup(const Disk *disk, DbView *view, fuse_ino_t parent, const char *name)
{
    InodeKind kind = inode_get_kind(parent);

    if (kind == INODE_FIXED || kind == INODE_USER)
        return lookup_fixed(view, parent, name);
    g_autoptr(Tracker__Resource) resource =
        get_resource(disk, view, kind == INODE_SCOPE ? parse_id(name) : inode_get_id(parent));

    if (resource == NULL)
        return 0;
    if (kind == INODE_SCOPE)
        return resource->key->scope_id == inode_get_id(parent) ? inode_make(INODE_RESOURCE, resource->id, 0)
                                                               : 0;
    return g_str_equal(name, resource->name) ? get_resource_root(resource) : 0;
}

static void list_users(DbView *view, uint64_t position, SkeletonVisitor visit, void *data)
{
    for (DbKey key = db_key(position); db_next(view, DB_SCOPES, &key);) {
        g_autoptr(Tracker__Scope) scope = db_get(view, DB_SCOPES, key);

        if (scope->application == NULL &&
            !visit(data, scope->user, inode_make(INODE_USER, scope->id, 0), scope->id))
            return;
    }
}

static void list_scope(const Disk *disk, DbView *view, uint64_t scope_id, uint64_t position,
                       SkeletonVisitor visit, void *data)
{
    for (DbKey key = db_key_pair(scope_id, position);
         db_next(view, DB_MEMBERS, &key) && db_key_get(&key, 0) == scope_id;) {
        uint64_t id = db_key_get(&key, 1);
        g_autoptr(Tracker__Resource) resource = get_resource(disk, view, id);

        if (resource != NULL && !visit(data, format_id(id).text, inode_make(INODE_RESOURCE, id, 0), id))
            return;
    }
}

static void list_refreshed(const Disk *disk, uint64_t position, SkeletonVisitor visit, void *data)
{
    g_autoptr(GArray) inodes = refresh_get_listed(disk->refresh);

    for (uint64_t i = position; inodes != NULL && i < inodes->len; i++) {
        if (!visit(data, format_id(i).text, g_array_index(inodes, fuse_ino_t, i), i + 1))
            return;
    }
}

void skeleton_list(const Disk *disk, DbView *view, fuse_ino_t directory, uint64_t position,
                   SkeletonVisitor visit, void *data)
{
    if (directory == FIXED_ROOT) {
        for (uint64_t i = position;
             i < 2 && visit(data, fixed_children[i].name, fixed_children[i].inode, i + 1); i++)
            continue;
    } else if (directory == FIXED_USERCACHE) {
        list_users(view, position, visit, data);
    } else if (directory == FIXED_REFRESHED) {
        list_refreshed(disk, position, visit, data);
    } else if (inode_get_kind(directory) == INODE_SCOPE) {
        list_scope(disk, view, inode_get_id(directory), position, visit, data);
    } else if (inode_get_kind(directory) == INODE_RESOURCE && position == 0) {
        g_autoptr(Tracker__Resource) resource = get_resource(disk, view, inode_get_id(directory));

        if (resource != NULL)
            visit(data, resource->name, get_resource_root(resource), 1);
    }
}

static void invalidate_listing(const Disk *disk, fuse_ino_t directory)
{
    if (disk->session != NULL)
        fuse_lowlevel_notify_inval_inode(disk->session, directory, 0, 0);
}

void skeleton_invalidate_scope_listing(const Disk *disk, uint64_t scope_id)
{
    invalidate_listing(disk, inode_make(INODE_SCOPE, scope_id, 0));
}

void skeleton_invalidate_user_listing(const Disk *disk)
{
    invalidate_listing(disk, FIXED_USERCACHE);
}

static void forget(const Disk *disk, fuse_ino_t parent, const char *name)
{
    if (disk->session != NULL)
        fuse_lowlevel_notify_inval_entry(disk->session, parent, name, strlen(name));
}

void skeleton_forget_resource(const Disk *disk, uint64_t scope_id, uint64_t id)
{
    forget(disk, inode_make(INODE_SCOPE, scope_id, 0), format_id(id).text);
    skeleton_invalidate_scope_listing(disk, scope_id);
}

void skeleton_forget_content(const Disk *disk, uint64_t id)
{
    forget(disk, FIXED_TREES, format_id(id).text);
}

void skeleton_forget_scope(const Disk *disk, uint64_t id)
{
    forget(disk, FIXED_SCOPES, format_id(id).text);
}

void skeleton_forget_refreshed(const Disk *disk)
{
    forget(disk, FIXED_HIDDEN, LOCFS_REFRESHED);
}
