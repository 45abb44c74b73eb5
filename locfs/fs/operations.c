#include "locfs/fs/operations.h"
#include "locfs/fs/read.h"
#include "locfs/fs/reply.h"
#include "locfs/fs/scan.h"
#include "locfs/fs/skeleton.h"
#include <errno.h>
#include <sys/statvfs.h>

enum {
    /* Positions in a listing: ".", "..", then the children. */
    N_DOTS = 2
};

static const Disk *get_disk(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

/* Replies with the error if the inode is not there, or not in a tree. */
static bool open_node(fuse_req_t request, fuse_ino_t inode, TreeNode *node)
{
    if (inode_is_in_tree(inode) && tree_node_open(get_disk(request)->worker, inode, node))
        return true;
    fuse_reply_err(request, inode_is_in_tree(inode) ? ESTALE : EROFS);
    return false;
}

static bool stat_inode(const Disk *disk, fuse_ino_t inode, struct stat *status)
{
    g_auto(TreeNode) node = {.content = NULL};

    if (!inode_is_in_tree(inode)) {
        g_autoptr(DbView) view = db_view_new(disk->worker->db);

        return skeleton_stat(disk, view, inode, status);
    }
    if (!tree_node_open(disk->worker, inode, &node))
        return false;
    tree_stat(&node, node.number, status);
    return true;
}

static struct fuse_entry_param describe_entry(const struct stat *status)
{
    return (struct fuse_entry_param){
        .ino = status->st_ino, .attr = *status, .attr_timeout = FS_FOREVER_S, .entry_timeout = FS_FOREVER_S};
}

static void reply_entry(fuse_req_t request, const struct stat *status)
{
    struct fuse_entry_param entry = describe_entry(status);

    fuse_reply_entry(request, &entry);
}

static void lookup_in_tree(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    g_auto(TreeNode) node = {.content = NULL};
    /* Inode 0 is a miss that the kernel remembers. */
    struct stat status = {.st_ino = 0};

    if (!open_node(request, parent, &node))
        return;
    uint32_t number = index_find(node.content->index, node.entry, name);

    if (number != INDEX_NONE)
        tree_stat(&node, number, &status);
    reply_entry(request, &status);
}

static void do_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    const Disk *disk = get_disk(request);
    struct stat status;

    if (strlen(name) > NAME_MAX) {
        fuse_reply_err(request, ENAMETOOLONG);
    } else if (inode_is_in_tree(parent)) {
        lookup_in_tree(request, parent, name);
    } else {
        g_autoptr(DbView) view = db_view_new(disk->worker->db);
        fuse_ino_t child = skeleton_lookup(disk, view, parent, name);

        if (child != 0 && stat_inode(disk, child, &status))
            reply_entry(request, &status);
        else
            fuse_reply_err(request, ENOENT);
    }
}

static void do_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *)
{
    struct stat status;

    if (stat_inode(get_disk(request), inode, &status))
        fuse_reply_attr(request, &status, FS_FOREVER_S);
    else
        fuse_reply_err(request, ESTALE);
}

static void do_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *wanted, int to_set,
                       struct fuse_file_info *)
{
    g_auto(TreeNode) node = {.content = NULL};

    if (!open_node(request, inode, &node))
        return;
    const Locfs__Account *owner = node.content->layout->owner;

    if (inode_get_kind(inode) == INODE_VIEW || to_set & FUSE_SET_ATTR_SIZE ||
        (to_set & FUSE_SET_ATTR_UID && wanted->st_uid != owner->uid) ||
        (to_set & FUSE_SET_ATTR_GID && wanted->st_gid != owner->gid))
        fuse_reply_err(request, EROFS);
    else
        tree_set_attributes(&node, request, wanted, to_set);
}

static void do_readlink(fuse_req_t request, fuse_ino_t inode)
{
    g_auto(TreeNode) node = {.content = NULL};

    if (!open_node(request, inode, &node))
        return;
    if (node.entry->kind == INDEX_SYMLINK)
        fuse_reply_readlink(request, index_get_target(node.content->index, node.entry));
    else
        fuse_reply_err(request, EINVAL);
}

/* After this the kernel opens files without asking, and keeps their pages and listings. */
static void refuse_open(fuse_req_t request, fuse_ino_t, struct fuse_file_info *)
{
    fuse_reply_err(request, ENOSYS);
}

static void do_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, struct fuse_file_info *)
{
    g_auto(TreeNode) node = {.content = NULL};

    if (!open_node(request, inode, &node))
        return;
    if (node.entry->kind != INDEX_PLAIN && !entry_is_zip_member(node.entry)) {
        fuse_reply_err(request, EISDIR);
        return;
    }
    /* Before the reply, after which another thread could note the reader's next file first. */
    if (offset == 0)
        scan_note(&node);
    read_serve(request, node.content, node.number, (uint64_t)offset, size);
}

typedef struct {
    fuse_req_t request;
    bool with_attributes;
    char *buffer;
    size_t size, used;
} Listing;

static bool add_entry(Listing *listing, const char *name, const struct stat *status, uint64_t next)
{
    struct fuse_entry_param entry = describe_entry(status);
    char *at = listing->buffer + listing->used;
    size_t room = listing->size - listing->used;
    size_t size = listing->with_attributes
                      ? fuse_add_direntry_plus(listing->request, at, room, name, &entry, (off_t)next)
                      : fuse_add_direntry(listing->request, at, room, name, status, (off_t)next);

    listing->used += size <= room ? size : 0;
    return size <= room;
}

static bool add_skeleton_entry(void *data, const char *name, fuse_ino_t inode, uint64_t next)
{
    Listing *listing = data;
    struct stat status;

    return !stat_inode(get_disk(listing->request), inode, &status) ||
           add_entry(listing, name, &status, next + N_DOTS);
}

static void list_tree(Listing *listing, const TreeNode *node, uint64_t position)
{
    const Index *index = node->content->index;

    for (uint64_t i = position; i < node->entry->n_children; i++) {
        uint32_t number = node->entry->first_child + (uint32_t)i;
        struct stat status;

        tree_stat(node, number, &status);
        if (!add_entry(listing, index_get_name(index, index_get(index, number)), &status, i + 1 + N_DOTS))
            return;
    }
}

static void list(fuse_req_t request, fuse_ino_t inode, size_t size, uint64_t position, bool with_attributes)
{
    Listing listing = {request, with_attributes, reply_get_buffer(size), size, 0};
    g_auto(TreeNode) node = {.content = NULL};
    struct stat dot = {.st_ino = inode, .st_mode = S_IFDIR};

    if (inode_is_in_tree(inode) && !open_node(request, inode, &node))
        return;
    if (position == 0)
        add_entry(&listing, ".", &dot, ++position);
    if (node.content != NULL && node.number != INDEX_ROOT)
        dot.st_ino = node.root + node.entry->parent;
    if (position == 1)
        add_entry(&listing, "..", &dot, ++position);
    if (node.content != NULL) {
        list_tree(&listing, &node, position - N_DOTS);
    } else {
        g_autoptr(DbView) view = db_view_new(get_disk(request)->worker->db);

        skeleton_list(get_disk(request), view, inode, position - N_DOTS, add_skeleton_entry, &listing);
    }
    fuse_reply_buf(request, listing.buffer, listing.used);
}

static void do_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                       struct fuse_file_info *)
{
    list(request, inode, size, (uint64_t)offset, false);
}

static void do_readdirplus(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                           struct fuse_file_info *)
{
    list(request, inode, size, (uint64_t)offset, true);
}

/* The real disk's figures. */
static void do_statfs(fuse_req_t request, fuse_ino_t)
{
    struct statvfs space;

    if (fstatvfs(get_disk(request)->store_fd, &space) == 0)
        fuse_reply_statfs(request, &space);
    else
        fuse_reply_err(request, errno);
}

/* The rest only refuse, so their arguments are of no interest. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void refuse_ioctl(fuse_req_t request, fuse_ino_t inode, unsigned command, void *argument,
                         struct fuse_file_info *file, unsigned flags, const void *in, size_t in_size,
                         size_t out_size)
{
    fuse_reply_err(request, ENOTTY);
}

static void refuse_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
    fuse_reply_err(request, EROFS);
}

static void refuse_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    fuse_reply_err(request, EROFS);
}

static void refuse_removal(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    fuse_reply_err(request, EROFS);
}

static void refuse_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    fuse_reply_err(request, EROFS);
}

static void refuse_rename(fuse_req_t request, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
                          const char *new_name, unsigned flags)
{
    fuse_reply_err(request, EROFS);
}

static void refuse_link(fuse_req_t request, fuse_ino_t inode, fuse_ino_t new_parent, const char *new_name)
{
    fuse_reply_err(request, EROFS);
}

static void refuse_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size, off_t offset,
                         struct fuse_file_info *file)
{
    fuse_reply_err(request, EROFS);
}

const struct fuse_lowlevel_ops fs_operations = {
    .lookup = do_lookup,
    .getattr = do_getattr,
    .setattr = do_setattr,
    .readlink = do_readlink,
    .open = refuse_open,
    .opendir = refuse_open,
    .read = do_read,
    .readdir = do_readdir,
    .readdirplus = do_readdirplus,
    .statfs = do_statfs,
    .ioctl = refuse_ioctl,
    .mknod = refuse_mknod,
    .mkdir = refuse_mkdir,
    .unlink = refuse_removal,
    .rmdir = refuse_removal,
    .symlink = refuse_symlink,
    .rename = refuse_rename,
    .link = refuse_link,
    .write = refuse_write,
};
