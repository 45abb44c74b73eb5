#include "locfs/archive/zip_tree.h"
#include "common/error.h"
#include <string.h>
#include <time.h>

struct ZipTree {
    const IndexerOptions *options;
    GTimeZone *zone;
    GRegex *pattern;
    IndexBuilder *builder;
};

/* Spells Java's names for the ASCII classes as PCRE does. The rest of the two syntaxes is the same. */
static char *translate_pattern(const char *java)
{
    static const char *const classes[] = {"Lower", "Upper", "ASCII", "Alpha", "Digit",  "Alnum", "Punct",
                                          "Graph", "Print", "Blank", "Cntrl", "XDigit", "Space"};
    GString *out = g_string_new(NULL);
    bool in_set = false;

    while (*java != '\0') {
        size_t length = java[0] == '\\' && java[1] != '\0' ? 2 : 1;
        bool named = false;
        if (g_str_has_prefix(java, "\\Q")) {
            const char *end = strstr(java, "\\E");
            length = end != NULL ? (size_t)(end - java) + 2 : strlen(java);
        }
        for (size_t i = 0; length == 2 && g_ascii_tolower(java[1]) == 'p' && i < G_N_ELEMENTS(classes); i++) {
            g_autofree char *braced = g_strdup_printf("{%s}", classes[i]),
                            *posix = g_ascii_strdown(classes[i], -1);
            if (!g_str_has_prefix(java + 2, braced))
                continue;
            g_string_append_printf(out, in_set ? "[:%s%s:]" : "[[:%s%s:]]", java[1] == 'P' ? "^" : "", posix);
            length += strlen(braced);
            named = true;
        }
        if (in_set && (*java == '[' || g_str_has_prefix(java, "&&"))) {
            g_string_free(out, true);
            return NULL;
        }
        if (*java == '[' || *java == ']')
            in_set = *java == '[';
        if (!named)
            g_string_append_len(out, java, (gssize)length);
        java += length;
    }
    return g_string_free(out, false);
}

static GRegex *compile_pattern(const char *java, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autofree char *pattern = translate_pattern(java);

    if (pattern == NULL) {
        error_format(error, NODE_ERROR_UNSUPPORTED,
                     "the pattern \"%s\" has a union or intersection of character classes", java);
        return NULL;
    }
    /* Java matches the whole name. The \E closes a quotation that the pattern leaves open. */
    g_autofree char *whole = g_strdup_printf("\\A(?:%s\\E)\\z", pattern);
    GRegex *regex = g_regex_new(whole, 0, 0, &cause);
    if (regex == NULL)
        error_format(error, NODE_ERROR_INVALID, "cannot use the pattern \"%s\": %s", java, cause->message);
    return regex;
}

ZipTree *zip_tree_new(const IndexerOptions *options, GTimeZone *zone, GError **error)
{
    g_autoptr(ZipTree) tree = g_new0(ZipTree, 1);

    tree->options = options;
    tree->zone = zone;
    tree->builder = index_builder_new(options->default_mtime_ns);
    if (options->jar_name != NULL && options->pattern != NULL) {
        tree->pattern = compile_pattern(options->pattern, error);
        if (tree->pattern == NULL)
            return NULL;
    }
    return g_steal_pointer(&tree);
}

void zip_tree_free(ZipTree *tree)
{
    if (tree == NULL)
        return;
    g_clear_pointer(&tree->pattern, g_regex_unref);
    index_builder_free(tree->builder);
    g_free(tree);
}

bool zip_tree_blame(const ZipRecord *record, GError **error)
{
    g_prefix_error(error, "member \"%.*s\": ", MIN(record->name_length, 300), (const char *)record->variable);
    return false;
}

/* Resolves "..", as Java's canonical paths do. NULL if the name leads to no file inside the tree. */
static char *normalize(const char *name)
{
    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();

    for (char **part = parts; *part != NULL; part++) {
        if (strcmp(*part, "..") == 0) {
            if (kept->len == 0)
                return NULL;
            g_ptr_array_set_size(kept, (int)kept->len - 1);
        } else if (**part != '\0' && strcmp(*part, ".") != 0) {
            g_ptr_array_add(kept, *part);
        }
    }
    if (kept->len == 0)
        return NULL;
    g_ptr_array_add(kept, NULL);
    return g_strjoinv("/", (char **)kept->pdata);
}

static bool match(const ZipTree *tree, const char *name, bool *matches, GError **error)
{
    g_autofree char *text = g_utf8_make_valid(name, -1);
    g_autoptr(GError) cause = NULL;

    *matches = g_regex_match_full(tree->pattern, text, -1, 0, 0, NULL, &cause);
    return cause == NULL || error_set(error, NODE_ERROR_LIMIT, "%s", cause->message);
}

static bool choose(ZipTree *tree, const ZipRecord *record, char **path, GError **error)
{
    bool is_jar = tree->options->format == ARCHIVE_JAR, wanted = true;
    g_autofree char *name = zip_record_get_name(record, !is_jar);

    if (name == NULL)
        return error_set(error, NODE_ERROR_INVALID, "its name holds a NUL");
    if (!is_jar && strchr(name, '/') == NULL)
        g_strdelimit(name, "\\", '/');
    if (g_str_has_suffix(name, "/"))
        return true;
    if (tree->pattern != NULL && !match(tree, name, &wanted, error))
        return false;
    if (!wanted)
        return true;
    if (!zip_record_check(record, error))
        return false;
    *path = normalize(name);
    return *path != NULL || error_set(error, NODE_ERROR_INVALID, "its name leads outside the archive");
}

bool zip_tree_choose(ZipTree *tree, const ZipRecord *record, char **path, GError **error)
{
    *path = NULL;
    return choose(tree, record, path, error) || zip_tree_blame(record, error);
}

static int64_t get_dos_time_ns(const ZipTree *tree, uint32_t dos)
{
    const int64_t day_s = 86400;
    struct tm fields = {.tm_year = (int)(dos >> 25) + 80,
                        .tm_mon = (int)(dos >> 21 & 15) - 1,
                        .tm_mday = (int)(dos >> 16 & 31),
                        .tm_hour = (int)(dos >> 11 & 31),
                        .tm_min = (int)(dos >> 5 & 63),
                        .tm_sec = (int)(dos & 31) * 2};
    int64_t local = timegm(&fields);
    /* Of an hour that occurs twice, stock's jar reader takes the first and its zip reader the second. */
    GTimeType type = tree->options->format == ARCHIVE_JAR ? G_TIME_TYPE_DAYLIGHT : G_TIME_TYPE_STANDARD;
    int interval = g_time_zone_find_interval(tree->zone, type, local);

    /* Both read an hour that was skipped with the offset before it. */
    if (interval < 0)
        interval = g_time_zone_find_interval(tree->zone, G_TIME_TYPE_UNIVERSAL, local - day_s);
    return (local - g_time_zone_get_offset(tree->zone, interval)) * 1000000000;
}

bool zip_tree_add(ZipTree *tree, const char *path, const ZipRecord *record, IndexEntry *entry, GError **error)
{
    if (!zip_record_get_mtime(record, &entry->mtime_ns))
        entry->mtime_ns = get_dos_time_ns(tree, record->dos_time);
    return index_builder_add(tree->builder, path, entry, NULL, error);
}

Index *zip_tree_finish(ZipTree *tree, uint64_t zip_size, GError **error)
{
    const IndexerOptions *options = tree->options;
    IndexEntry jar = {.kind = INDEX_PLAIN, .size = zip_size, .mtime_ns = options->default_mtime_ns};

    if (options->jar_name != NULL && !index_builder_add(tree->builder, options->jar_name, &jar, NULL, error))
        return NULL;
    return index_builder_finish(tree->builder, error);
}
