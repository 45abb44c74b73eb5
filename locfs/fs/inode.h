/* Inode numbers. Each says what it stands for, so no table of them is kept and a new worker understands all
 * that the kernel knows. Ids are never reused. */
#pragma once
#include <fuse_lowlevel.h>

typedef enum {
    INODE_FIXED,    /* no id; the entry is a FixedDirectory */
    INODE_USER,     /* usercache/<user>, a mount point; the id is the user's scope's */
    INODE_SCOPE,    /* a filecache directory */
    INODE_RESOURCE, /* filecache/<id> */
    INODE_CONTENT,  /* an entry of a content */
    /* An entry of a writable resource's content, as seen while its overlay is not mounted. Overlays share
     * the content's own inodes, and a directory's inode cannot have two names. */
    INODE_VIEW,
} InodeKind;

typedef enum {
    FIXED_ROOT = FUSE_ROOT_ID,
    FIXED_USERCACHE,
    FIXED_HIDDEN,
    FIXED_SCOPES,
    FIXED_TREES,
    FIXED_REFRESHED,
} FixedDirectory;

enum {
    INODE_ENTRY_BITS = 22,
    INODE_KIND_BITS = 3,
};

static inline fuse_ino_t inode_make(InodeKind kind, uint64_t id, uint32_t entry)
{
    return (id << INODE_KIND_BITS | kind) << INODE_ENTRY_BITS | entry;
}

static inline InodeKind inode_get_kind(fuse_ino_t inode)
{
    return (InodeKind)(inode >> INODE_ENTRY_BITS & ((1U << INODE_KIND_BITS) - 1));
}

static inline uint64_t inode_get_id(fuse_ino_t inode)
{
    return inode >> (INODE_ENTRY_BITS + INODE_KIND_BITS);
}

static inline uint32_t inode_get_entry(fuse_ino_t inode)
{
    return inode & ((1U << INODE_ENTRY_BITS) - 1);
}
