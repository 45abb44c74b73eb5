/* The files inside a resource. For any thread. */
#pragma once
#include "locfs/content/content.h"
#include "locfs/fs/inode.h"
#include <sys/stat.h>

typedef struct {
    Content *content;
    fuse_ino_t root; /* of this tree */
    uint32_t number;
    const IndexEntry *entry;
} TreeNode;

static inline bool inode_is_in_tree(fuse_ino_t inode)
{
    return inode_get_kind(inode) == INODE_CONTENT || inode_get_kind(inode) == INODE_VIEW;
}

/* False if the inode's resource is gone. The node must be zeroed, and cleared in either case. */
bool tree_node_open(Worker *worker, fuse_ino_t inode, TreeNode *node);
void tree_node_clear(TreeNode *node);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TreeNode, tree_node_clear)

/* Describes any entry of the node's tree. A hard link is its target. */
void tree_stat(const TreeNode *node, uint32_t number, struct stat *status);

/* Applies chmod and touch, and replies once they are committed. The kernel has checked the caller. */
void tree_set_attributes(const TreeNode *node, fuse_req_t request, const struct stat *wanted, int to_set);

struct timespec timespec_from_ns(int64_t time_ns);
