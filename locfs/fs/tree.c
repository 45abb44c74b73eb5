#include "locfs/fs/tree.h"
#include "locfs/content/contents.h"
#include "locfs/fs/operations.h"

static_assert(INDEX_MAX_ENTRIES < 1 << INODE_ENTRY_BITS);

enum {
    NS_PER_S = 1000000000,
    BLOCK_SIZE = 4096,
    SECTOR_SIZE = 512,
};

typedef struct {
    TreeNode node;
    fuse_req_t request;
} Change;

static uint64_t get_viewed_content(Worker *worker, uint64_t resource_id)
{
    g_autoptr(DbView) view = db_view_new(worker->db);
    g_autoptr(Tracker__Resource) resource = db_get(view, DB_RESOURCES, db_key(resource_id));

    return resource == NULL ? 0 : resource->content_id;
}

bool tree_node_open(Worker *worker, fuse_ino_t inode, TreeNode *node)
{
    uint64_t id = inode_get_id(inode);

    node->content = contents_get(worker->contents,
                                 inode_get_kind(inode) == INODE_VIEW ? get_viewed_content(worker, id) : id);
    node->root = inode_make(inode_get_kind(inode), id, INDEX_ROOT);
    node->number = inode_get_entry(inode);
    node->entry = node->content == NULL ? NULL : index_get(node->content->index, node->number);
    return node->entry != NULL;
}

void tree_node_clear(TreeNode *node)
{
    g_clear_pointer(&node->content, content_unref);
}

struct timespec timespec_from_ns(int64_t time_ns)
{
    int64_t rest = time_ns % NS_PER_S;

    return (struct timespec){time_ns / NS_PER_S - (rest < 0), rest < 0 ? rest + NS_PER_S : rest};
}

static int64_t timespec_to_ns(struct timespec time)
{
    return CLAMP(time.tv_sec, INT64_MIN / NS_PER_S + 1, INT64_MAX / NS_PER_S - 1) * NS_PER_S + time.tv_nsec;
}

/* As stock, which discards an archive's own modes. */
static mode_t get_mode(const IndexEntry *entry, bool is_public)
{
    if (entry->kind == INDEX_SYMLINK)
        return S_IFLNK | 0777;
    if (entry->kind == INDEX_DIRECTORY)
        return S_IFDIR | (is_public ? 0755 : 0700);
    return S_IFREG | (is_public ? 0555 : 0500);
}

static void apply_attributes(Content *content, uint32_t number, struct stat *status)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    const Tracker__Attributes *changed = g_hash_table_lookup(content->attributes, GUINT_TO_POINTER(number));

    if (changed != NULL && changed->has_mode)
        status->st_mode = (status->st_mode & S_IFMT) | changed->mode;
    if (changed != NULL && changed->has_atime_ns)
        status->st_atim = timespec_from_ns(changed->atime_ns);
    if (changed != NULL && changed->has_mtime_ns)
        status->st_mtim = timespec_from_ns(changed->mtime_ns);
}

void tree_stat(const TreeNode *node, uint32_t number, struct stat *status)
{
    const Tracker__Layout *layout = node->content->layout;
    const IndexEntry *entry = index_get(node->content->index, number);

    if (entry->kind == INDEX_HARD_LINK) {
        number = (uint32_t)entry->offset;
        entry = index_get(node->content->index, number);
    }
    uint64_t size = entry->kind == INDEX_DIRECTORY ? BLOCK_SIZE : entry->size;
    struct timespec time = timespec_from_ns(entry->mtime_ns);

    *status = (struct stat){.st_ino = node->root + number,
                            .st_mode = get_mode(entry, layout->is_public),
                            .st_nlink = entry->n_links,
                            .st_uid = layout->owner->uid,
                            .st_gid = layout->owner->gid,
                            .st_size = (off_t)size,
                            .st_blksize = BLOCK_SIZE,
                            .st_blocks = (blkcnt_t)((size + SECTOR_SIZE - 1) / SECTOR_SIZE),
                            .st_atim = time,
                            .st_mtim = time,
                            .st_ctim = time};
    apply_attributes(node->content, number, status);
}

static void reply_to_change(void *data)
{
    g_autofree Change *change = data;
    g_auto(TreeNode) node = change->node;
    struct stat status;

    tree_stat(&node, node.number, &status);
    fuse_reply_attr(change->request, &status, FS_FOREVER_S);
}

static gboolean store_change(void *data)
{
    Change *change = data;
    Content *content = change->node.content;
    Db *db = content->worker->db;
    g_autoptr(Tracker__Content) record = db_get(db_get_batch(db), DB_CONTENTS, db_key(content->id));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    if (record != NULL)
        db_put(db, DB_ATTRIBUTES, db_key_pair(content->id, change->node.number),
               g_hash_table_lookup(content->attributes, GUINT_TO_POINTER(change->node.number)));
    db_commit_soon(db, reply_to_change, change);
    return G_SOURCE_REMOVE;
}

static int64_t choose_time_ns(struct timespec wanted, bool now)
{
    return now ? g_get_real_time() * 1000 : timespec_to_ns(wanted);
}

void tree_set_attributes(const TreeNode *node, fuse_req_t request, const struct stat *wanted, int to_set)
{
    Content *content = node->content;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    Tracker__Attributes *attributes =
        g_hash_table_lookup(content->attributes, GUINT_TO_POINTER(node->number));
    Change *change = g_new(Change, 1);

    if (attributes == NULL) {
        attributes = proto_copy(&((Tracker__Attributes)TRACKER__ATTRIBUTES__INIT).base);
        g_hash_table_insert(content->attributes, GUINT_TO_POINTER(node->number), attributes);
    }
    if (to_set & FUSE_SET_ATTR_MODE) {
        attributes->has_mode = true;
        attributes->mode = wanted->st_mode & ALLPERMS;
    }
    if (to_set & FUSE_SET_ATTR_ATIME) {
        attributes->has_atime_ns = true;
        attributes->atime_ns = choose_time_ns(wanted->st_atim, to_set & FUSE_SET_ATTR_ATIME_NOW);
    }
    if (to_set & FUSE_SET_ATTR_MTIME) {
        attributes->has_mtime_ns = true;
        attributes->mtime_ns = choose_time_ns(wanted->st_mtim, to_set & FUSE_SET_ATTR_MTIME_NOW);
    }
    *change = (Change){*node, request};
    content_ref(content);
    g_idle_add_full(G_PRIORITY_DEFAULT, store_change, change, NULL);
}
