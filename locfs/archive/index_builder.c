/* Paths are applied in order to a tree in memory, with the outcome that GNU tar has on a disk. */
#include "common/error.h"
#include "locfs/archive/index_format.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum {
    MAX_SYMLINK_HOPS = 40,
    /* Bounds the path components that all members together walk inside the targets of symlinks. */
    MAX_SYMLINK_STEPS = 64000000,
};

typedef struct Node Node;
struct Node {
    Node *parent, *children, *sibling;
    const char *name, *target;
    uint64_t size, offset, packed_size, expanded_offset;
    int64_t mtime_ns;
    uint32_t crc, hash;
    uint32_t file; /* the same for all names of one file */
    uint16_t depth;
    uint8_t kind;
};

struct IndexBuilder {
    Node root;
    GHashTable *nodes; /* all but the root, by parent and name */
    GStringChunk *strings;
    uint64_t string_bytes, hash_seed, symlink_steps;
    uint32_t n_added;
    int64_t default_mtime_ns;
};

static guint node_hash(const void *node)
{
    return ((const Node *)node)->hash;
}

static gboolean node_equal(const void *a, const void *b)
{
    const Node *left = a, *right = b;
    return left->parent == right->parent && strcmp(left->name, right->name) == 0;
}

/* Seeded, because names chosen to collide under g_str_hash would make building quadratic. */
static uint32_t hash_name(const IndexBuilder *builder, const Node *parent, const char *name)
{
    uint64_t hash = builder->hash_seed ^ (uintptr_t)parent;

    for (; *name != '\0'; name++) {
        hash = (hash ^ (uint8_t)*name) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return (uint32_t)hash;
}

IndexBuilder *index_builder_new(int64_t default_mtime_ns)
{
    IndexBuilder *builder = g_new0(IndexBuilder, 1);

    builder->root = (Node){.name = "", .kind = INDEX_DIRECTORY, .mtime_ns = default_mtime_ns};
    builder->nodes = g_hash_table_new(node_hash, node_equal);
    builder->strings = g_string_chunk_new(4096);
    builder->string_bytes = 1;
    builder->default_mtime_ns = default_mtime_ns;
    if (getrandom(&builder->hash_seed, sizeof builder->hash_seed, GRND_NONBLOCK) < 0)
        builder->hash_seed = (uint64_t)g_get_monotonic_time();
    return builder;
}

static void free_children(Node *directory) /* NOLINT(misc-no-recursion): INDEX_MAX_DEPTH bounds it */
{
    for (Node *child = directory->children, *next = NULL; child != NULL; child = next) {
        next = child->sibling;
        free_children(child);
        g_free(child);
    }
}

void index_builder_free(IndexBuilder *builder)
{
    if (builder == NULL)
        return;
    free_children(&builder->root);
    g_hash_table_unref(builder->nodes);
    g_string_chunk_free(builder->strings);
    g_free(builder);
}

static bool reserve_string(IndexBuilder *builder, const char *text, GError **error)
{
    builder->string_bytes += strlen(text) + 1;
    if (builder->string_bytes > INDEX_MAX_STRING_BYTES)
        return error_set(error, NODE_ERROR_LIMIT, "the archive's names exceed the limit of %d MB",
                         INDEX_MAX_STRING_BYTES >> 20);
    return true;
}

static bool check_count(uint32_t count, GError **error)
{
    if (count > INDEX_MAX_ENTRIES)
        return error_set(error, NODE_ERROR_LIMIT, "the archive exceeds the limit of %d entries",
                         INDEX_MAX_ENTRIES);
    return true;
}

/* A child that `create` makes is an empty directory. */
static Node *get_child(IndexBuilder *builder, Node *parent, const char *name, bool create, GError **error)
{
    Node key = {.parent = parent, .name = name, .hash = hash_name(builder, parent, name)};
    Node *node = g_hash_table_lookup(builder->nodes, &key);

    if (node != NULL)
        return node;
    if (!create) {
        error_format(error, NODE_ERROR_CORRUPT, "it links to \"%s\", which no earlier member is", name);
        return NULL;
    }
    if (parent->depth == INDEX_MAX_DEPTH) {
        error_format(error, NODE_ERROR_LIMIT, "it exceeds the limit of %d levels", INDEX_MAX_DEPTH);
        return NULL;
    }
    if (!check_count(g_hash_table_size(builder->nodes) + 2, error) || !reserve_string(builder, name, error))
        return NULL;

    node = g_new(Node, 1);
    *node = key;
    node->name = g_string_chunk_insert(builder->strings, name);
    node->kind = INDEX_DIRECTORY;
    node->mtime_ns = builder->default_mtime_ns;
    node->depth = parent->depth + 1;
    node->sibling = parent->children;
    parent->children = node;
    g_hash_table_add(builder->nodes, node);
    return node;
}

static Node *walk(IndexBuilder *builder, Node *node, const char *path, bool create, unsigned *hops,
                  GError **error);

/* Like tar, follows only a symlink that can lead nowhere but down. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_SYMLINK_HOPS bounds it */
static Node *enter(IndexBuilder *builder, Node *node, unsigned *hops, GError **error)
{
    while (node != NULL && node->kind == INDEX_SYMLINK) {
        builder->symlink_steps += strlen(node->target) / 2 + 1;
        if (node->target[0] == '/') {
            error_format(error, NODE_ERROR_INVALID, "it lies beneath \"%s\", a symlink to the outside",
                         node->name);
            return NULL;
        }
        if (++*hops > MAX_SYMLINK_HOPS || builder->symlink_steps > MAX_SYMLINK_STEPS) {
            error_format(error, NODE_ERROR_LIMIT, "it lies beneath too many symlinks");
            return NULL;
        }
        const char *name = node->name;
        node = walk(builder, node->parent, node->target, false, hops, error);
        if (node == NULL && *hops <= MAX_SYMLINK_HOPS)
            g_prefix_error(error, "beneath the symlink \"%s\": ", name);
    }
    if (node != NULL && node->kind != INDEX_DIRECTORY) {
        error_format(error, NODE_ERROR_INVALID, "it lies beneath \"%s\", which is not a directory",
                     node->name);
        return NULL;
    }
    return node;
}

/* NOLINTNEXTLINE(misc-no-recursion): see enter */
static Node *walk(IndexBuilder *builder, Node *node, const char *path, bool create, unsigned *hops,
                  GError **error)
{
    for (path += strspn(path, "/"); node != NULL && *path != '\0'; path += strspn(path, "/")) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(path, "/");
        if (length > NAME_MAX) {
            error_format(error, NODE_ERROR_LIMIT, "a name exceeds the limit of %d bytes", NAME_MAX);
            return NULL;
        }
        memcpy(name, path, length);
        name[length] = '\0';
        path += length;
        if (strcmp(name, "..") == 0) {
            error_format(error, NODE_ERROR_INVALID, "\"..\" may lead outside the archive");
            return NULL;
        }
        if (strcmp(name, ".") == 0)
            continue;
        node = enter(builder, node, hops, error);
        if (node != NULL)
            node = get_child(builder, node, name, create, error);
    }
    return node;
}

static Node *resolve(IndexBuilder *builder, const char *path, bool create, GError **error)
{
    unsigned hops = 0;

    if (strlen(path) >= PATH_MAX) {
        error_format(error, NODE_ERROR_LIMIT, "a path exceeds the limit of %d bytes", PATH_MAX - 1);
        return NULL;
    }
    return walk(builder, &builder->root, path, create, &hops, error);
}

/* Fills in the fields that all names of a file share. */
static bool describe(IndexBuilder *builder, const IndexEntry *entry, const char *target, Node *file,
                     GError **error)
{
    if (entry->kind == INDEX_HARD_LINK) {
        const Node *earlier = resolve(builder, target, false, error);
        if (earlier == NULL)
            return false;
        if (earlier->kind == INDEX_DIRECTORY)
            return error_set(error, NODE_ERROR_CORRUPT, "it is a hard link to a directory");
        *file = *earlier;
        return file->target == NULL || reserve_string(builder, file->target, error);
    }
    *file = (Node){.kind = (uint8_t)entry->kind, .mtime_ns = entry->mtime_ns, .file = builder->n_added};
    if (entry->kind == INDEX_SYMLINK) {
        file->size = strlen(target);
        if (file->size == 0 || file->size >= PATH_MAX)
            return error_set(error, NODE_ERROR_INVALID, "a symlink's target must have 1 to %d bytes",
                             PATH_MAX - 1);
        file->target = g_string_chunk_insert(builder->strings, target);
        return reserve_string(builder, target, error);
    }
    if (entry->kind != INDEX_DIRECTORY) {
        file->size = entry->size;
        file->offset = entry->offset;
        file->packed_size = entry->packed_size;
        file->expanded_offset = entry->expanded_offset;
        file->crc = entry->crc;
    }
    return true;
}

static bool add(IndexBuilder *builder, const char *path, const IndexEntry *entry, const char *target,
                GError **error)
{
    Node file;

    if (!check_count(++builder->n_added, error) || !describe(builder, entry, target, &file, error))
        return false;
    Node *node = resolve(builder, path, true, error);
    if (node == NULL)
        return false;
    if (file.kind != INDEX_DIRECTORY && node->children != NULL)
        return error_set(error, NODE_ERROR_INVALID, "a directory that is not empty has the same name");

    file.parent = node->parent;
    file.children = node->children;
    file.sibling = node->sibling;
    file.name = node->name;
    file.hash = node->hash;
    file.depth = node->depth;
    *node = file;
    return true;
}

bool index_builder_add(IndexBuilder *builder, const char *path, const IndexEntry *entry, const char *target,
                       GError **error)
{
    if (add(builder, path, entry, target, error))
        return true;
    g_prefix_error(error, "member \"%.300s\": ", path);
    return false;
}

/* The index while it is laid out. */
typedef struct {
    IndexEntry *entries;
    char *strings;
    uint32_t string_bytes;
    const Node **order;    /* by entry number */
    uint32_t count;        /* of nodes in `order` */
    uint32_t *first_names; /* by Node.file: the entry that the file's other names link to */
} Flat;

static uint32_t append_string(Flat *flat, const char *text)
{
    uint32_t position = flat->string_bytes;

    if (text == NULL || text[0] == '\0')
        return 0;
    flat->string_bytes = (uint32_t)(stpcpy(flat->strings + position, text) - flat->strings) + 1;
    return position;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const Node *const *)a)->name, (*(const Node *const *)b)->name);
}

static void append_children(Flat *flat, uint32_t number)
{
    IndexEntry *entry = &flat->entries[number];

    entry->first_child = flat->count;
    entry->n_links = 2;
    for (const Node *child = flat->order[number]->children; child != NULL; child = child->sibling) {
        flat->entries[flat->count].parent = number;
        flat->order[flat->count++] = child;
        entry->n_links += child->kind == INDEX_DIRECTORY;
    }
    entry->n_children = flat->count - entry->first_child;
    qsort(flat->order + entry->first_child, entry->n_children, sizeof(const Node *), compare_names);
}

static void write_entry(Flat *flat, uint32_t number)
{
    const Node *node = flat->order[number];
    IndexEntry *entry = &flat->entries[number];

    entry->name = append_string(flat, node->name);
    entry->kind = node->kind;
    entry->size = node->size;
    entry->mtime_ns = node->mtime_ns;
    if (node->kind == INDEX_DIRECTORY) {
        append_children(flat, number);
    } else if (flat->first_names[node->file] != 0) {
        entry->kind = INDEX_HARD_LINK;
        entry->offset = flat->first_names[node->file];
        flat->entries[entry->offset].n_links++;
    } else {
        flat->first_names[node->file] = number;
        entry->n_links = 1;
        entry->target = append_string(flat, node->target);
        entry->offset = node->offset;
        entry->packed_size = node->packed_size;
        entry->expanded_offset = node->expanded_offset;
        entry->crc = node->crc;
    }
}

Index *index_builder_finish(IndexBuilder *builder, GError **error)
{
    uint32_t count = g_hash_table_size(builder->nodes) + 1;
    size_t fixed_bytes = sizeof(IndexHeader) + count * sizeof(IndexEntry);
    IndexHeader *header = g_malloc0(fixed_bytes + builder->string_bytes);
    g_autofree const Node **order = g_new(const Node *, count);
    g_autofree uint32_t *first_names = g_new0(uint32_t, builder->n_added + 1);
    Flat flat = {.entries = (IndexEntry *)(header + 1),
                 .strings = (char *)header + fixed_bytes,
                 .string_bytes = 1,
                 .order = order,
                 .count = 1,
                 .first_names = first_names};

    order[INDEX_ROOT] = &builder->root;
    for (uint32_t number = 0; number < flat.count; number++)
        write_entry(&flat, number);
    *header =
        (IndexHeader){.version = INDEX_FORMAT_VERSION, .count = count, .string_bytes = flat.string_bytes};

    g_autoptr(GBytes) bytes = g_bytes_new_take(header, fixed_bytes + flat.string_bytes);
    return index_open(bytes, error);
}
