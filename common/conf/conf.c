#include "common/conf/conf.h"
#include "common/conf/site_file.h"
#include "common/error.h"
#include <string.h>
#include <sys/stat.h>

/* Hadoop stops at 20, but our built-in variables take several steps where its own take one. */
enum {
    MAX_SUBSTITUTIONS = 100
};

typedef struct {
    const char *written; /* NULL if the key is final without a value */
    const char *expanded, *trimmed;
    const char *origin;
    bool final;
} Entry;

struct Conf {
    char *dir;
    GHashTable *entries;
    GStringChunk *strings;
};

typedef struct {
    const char *key, *value;
} Pair;

static const Pair defaults[] = {
    {"hadoop.tmp.dir", "/tmp/hadoop-${user.name}"},
    {"fs.defaultFS", "file:///"},
    {"yarn.nodemanager.local-dirs", "${hadoop.tmp.dir}/nm-local-dir"},
    {"yarn.nodemanager.log-dirs", "${yarn.log.dir}/userlogs"},
    {"yarn.nodemanager.recovery.dir", "${hadoop.tmp.dir}/yarn-nm-recovery"},
};

/* What Hadoop's scripts, its JVM and its default files give to ${...}. These are not keys themselves, so
 * that callers can tell whether a site set them. */
static const Pair variables[] = {
    {"yarn.log.dir", "${env.YARN_LOG_DIR:-${hadoop.log.dir}}"},
    {"hadoop.log.dir", "${env.HADOOP_LOG_DIR:-${hadoop.home.dir}/logs}"},
    {"hadoop.home.dir", "${env.HADOOP_HOME:-${hadoop.tmp.dir}}"},
    {"yarn.home.dir", "${env.HADOOP_YARN_HOME:-${hadoop.home.dir}}"},
    {"hadoop.id.str", "${user.name}"},
    {"user.home", "${env.HOME}"},
    {"java.home", "${env.JAVA_HOME}"},
    {"java.io.tmpdir", "/tmp"},
    {"yarn.nodemanager.hostname", "0.0.0.0"},
    {"yarn.resourcemanager.hostname", "0.0.0.0"},
};

static const Pair renamed[] = {
    {"fs.default.name", "fs.defaultFS"},
    {"dfs.umaskmode", "fs.permissions.umask-mode"},
    {"dfs.block.size", "dfs.blocksize"},
    {"dfs.socket.timeout", "dfs.client.socket-timeout"},
    {"dfs.write.packet.size", "dfs.client-write-packet-size"},
    {"dfs.http.address", "dfs.namenode.http-address"},
    {"dfs.https.address", "dfs.namenode.https-address"},
    {"dfs.federation.nameservices", "dfs.nameservices"},
    {"dfs.encryption.key.provider.uri", "hadoop.security.key.provider.path"},
    {"mapred.tasktracker.indexcache.mb", "mapreduce.reduce.shuffle.indexcache.mb"},
    {"mapreduce.tasktracker.indexcache.mb", "mapreduce.reduce.shuffle.indexcache.mb"},
    {"yarn.resourcemanager.display.per-user-apps", "yarn.webapp.filter-entity-list-by-user"},
};

static const char *find_pair(const Pair *pairs, size_t n_pairs, const char *key, const char *fallback)
{
    for (size_t i = 0; i < n_pairs; i++) {
        if (strcmp(pairs[i].key, key) == 0)
            return pairs[i].value;
    }
    return fallback;
}

static const Entry *find_entry(const Conf *conf, const char *key)
{
    const Entry *entry =
        g_hash_table_lookup(conf->entries, find_pair(renamed, G_N_ELEMENTS(renamed), key, key));

    return entry != NULL && entry->written != NULL ? entry : NULL;
}

static void set_property(const SiteProperty *property, void *data)
{
    Conf *conf = data;
    const char *key = find_pair(renamed, G_N_ELEMENTS(renamed), property->name, property->name);
    Entry *entry = g_hash_table_lookup(conf->entries, key);

    if (entry == NULL) {
        entry = g_new0(Entry, 1);
        g_hash_table_insert(conf->entries, g_string_chunk_insert(conf->strings, key), entry);
    }
    if (property->value != NULL && !entry->final) {
        entry->written = g_string_chunk_insert(conf->strings, property->value);
        entry->origin = property->origin ? g_string_chunk_insert(conf->strings, property->origin) : NULL;
    }
    entry->final |= property->final;
}

/* NAME, NAME-DEFAULT (if unset) or NAME:-DEFAULT (if unset or empty). */
static const char *resolve_environment(const char *reference)
{
    const char *dash = strchr(reference, '-');

    if (dash == NULL)
        return g_getenv(reference);
    bool colon = dash > reference && dash[-1] == ':';
    g_autofree char *name = g_strndup(reference, (size_t)(dash - reference) - colon);
    const char *value = g_getenv(name);

    return value == NULL || (colon && *value == '\0') ? dash + 1 : value;
}

static const char *resolve(const Conf *conf, const char *name)
{
    if (strcmp(name, "user.name") == 0) {
        const Entry *user = find_entry(conf, "nmd.user");
        return user != NULL && user->trimmed != NULL ? user->trimmed : g_get_user_name();
    }
    const char *value = g_str_has_prefix(name, "env.") ? resolve_environment(name + strlen("env.")) : NULL;
    if (value != NULL)
        return value;
    const Entry *entry = find_entry(conf, name);

    return entry != NULL ? entry->written : find_pair(variables, G_N_ELEMENTS(variables), name, NULL);
}

/* The first ${name} whose name has no space or dollar, so the innermost of nested ones. */
static const char *find_reference(const char *text, size_t *length)
{
    for (const char *start = strstr(text, "${"); start != NULL; start = strstr(start + 2, "${")) {
        size_t name_length = strcspn(start + 2, "} $");

        if (name_length > 0 && start[2 + name_length] == '}') {
            *length = name_length + strlen("${}");
            return start;
        }
    }
    return NULL;
}

/* NULL if the substitutions do not end. As in Hadoop, an unbound name stops them. */
static char *expand(const Conf *conf, const char *written)
{
    g_autoptr(GString) text = g_string_new(written);

    for (size_t i = 0; i < MAX_SUBSTITUTIONS; i++) {
        size_t length = 0;
        const char *start = find_reference(text->str, &length);
        g_autofree char *reference = g_strndup(start, length);
        g_autofree char *name = start != NULL ? g_strndup(start + 2, length - strlen("${}")) : NULL;
        const char *value = name != NULL ? resolve(conf, name) : NULL;

        if (value == NULL)
            return g_strdup(text->str);
        if (strstr(value, reference) != NULL)
            return g_strdup(written);
        gssize position = start - text->str;
        g_string_insert(g_string_erase(text, position, (gssize)length), position, value);
    }
    return NULL;
}

/* Hadoop fails only on reading a circular value, so one that no NodeManager reads must not stop us. */
static bool expand_entry(Conf *conf, const char *key, Entry *entry, GError **error)
{
    if (entry == NULL || entry->written == NULL)
        return true;
    g_autofree char *text = expand(conf, entry->written);
    if (text == NULL) {
        if (g_str_has_prefix(key, "yarn.nodemanager.") || g_str_has_prefix(key, "nmd.") ||
            g_str_has_prefix(key, "locfs."))
            return conf_reject(conf, key, error, "the variables in \"%s\" refer to each other in a circle",
                               entry->written);
        text = g_strdup(entry->written);
    }
    entry->expanded = g_string_chunk_insert_const(conf->strings, text);
    entry->trimmed = g_string_chunk_insert_const(conf->strings, g_strstrip(text));
    return true;
}

static bool expand_all(Conf *conf, GError **error)
{
    GHashTableIter iter;
    void *key = NULL, *entry = NULL;

    /* First, since it stands for ${user.name} in the rest. */
    if (!expand_entry(conf, "nmd.user", g_hash_table_lookup(conf->entries, "nmd.user"), error))
        return false;
    g_hash_table_iter_init(&iter, conf->entries);
    while (g_hash_table_iter_next(&iter, &key, &entry)) {
        if (!expand_entry(conf, key, entry, error))
            return false;
    }
    return true;
}

static Conf *new_with_defaults(const char *dir)
{
    Conf *conf = g_new0(Conf, 1);

    conf->dir = g_canonicalize_filename(dir, NULL);
    conf->entries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    conf->strings = g_string_chunk_new(4096);
    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++)
        set_property(&(SiteProperty){defaults[i].key, defaults[i].value}, conf);
    return conf;
}

static bool check_dir(const char *dir, GError **error)
{
    struct stat status;

    if (dir == NULL || *dir == '\0')
        return error_set(error, NODE_ERROR_INVALID,
                         "no configuration directory (pass --conf DIR or set HADOOP_CONF_DIR)");
    if (stat(dir, &status) != 0)
        return error_set_errno(error, "cannot open the configuration directory %s", dir);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, NODE_ERROR_INVALID,
                         "%s is not a directory (name the one that holds yarn-site.xml)", dir);
    return true;
}

Conf *conf_load(const char *dir, GError **error)
{
    static const char *const files[] = {"core-site.xml", "hdfs-site.xml",     "mapred-site.xml",
                                        "yarn-site.xml", "hadoop-policy.xml", "node-resources.xml"};

    if (dir == NULL)
        dir = g_getenv("HADOOP_CONF_DIR");
    if (!check_dir(dir, error))
        return NULL;
    g_autoptr(Conf) conf = new_with_defaults(dir);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        if (!site_file_read(conf->dir, files[i], set_property, conf, error))
            return NULL;
    }
    return expand_all(conf, error) ? g_steal_pointer(&conf) : NULL;
}

Conf *conf_load_file(const Conf *conf, const char *name, GError **error)
{
    g_autoptr(Conf) other = new_with_defaults(conf->dir);

    if (!site_file_read(conf->dir, name, set_property, other, error) || !expand_all(other, error))
        return NULL;
    return g_steal_pointer(&other);
}

Conf *conf_new_from_pairs(const char *first_key, ...)
{
    Conf *conf = new_with_defaults(".");
    va_list arguments;

    va_start(arguments, first_key);
    for (const char *key = first_key; key != NULL; key = va_arg(arguments, const char *))
        set_property(&(SiteProperty){key, va_arg(arguments, const char *), .origin = "pairs:1"}, conf);
    va_end(arguments);
    if (!expand_all(conf, NULL))
        g_error("circular variables in a test's configuration");
    return conf;
}

void conf_free(Conf *conf)
{
    if (conf == NULL)
        return;
    g_hash_table_unref(conf->entries);
    g_string_chunk_free(conf->strings);
    g_free(conf->dir);
    g_free(conf);
}

const char *conf_get_dir(const Conf *conf)
{
    return conf->dir;
}

const char *conf_get(const Conf *conf, const char *key, const char *fallback)
{
    const Entry *entry = find_entry(conf, key);

    return entry != NULL ? entry->trimmed : fallback;
}

const char *conf_get_raw(const Conf *conf, const char *key, const char *fallback)
{
    const Entry *entry = find_entry(conf, key);

    return entry != NULL ? entry->expanded : fallback;
}

const char *conf_get_origin(const Conf *conf, const char *key)
{
    const Entry *entry = find_entry(conf, key);

    return entry != NULL ? entry->origin : NULL;
}

bool conf_is_final(const Conf *conf, const char *key)
{
    const Entry *entry = find_entry(conf, key);

    return entry != NULL && entry->final;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GStrv conf_get_keys(const Conf *conf, const char *prefix)
{
    GPtrArray *keys = g_ptr_array_new();
    GHashTableIter iter;
    void *key = NULL;

    g_hash_table_iter_init(&iter, conf->entries);
    while (g_hash_table_iter_next(&iter, &key, NULL)) {
        if (g_str_has_prefix(key, prefix) && find_entry(conf, key) != NULL)
            g_ptr_array_add(keys, g_strdup(key));
    }
    g_ptr_array_sort(keys, compare_keys);
    g_ptr_array_add(keys, NULL);
    return (GStrv)g_ptr_array_free(keys, false);
}

bool conf_reject(const Conf *conf, const char *key, GError **error, const char *format, ...)
{
    const char *origin = conf_get_origin(conf, key);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (origin == NULL)
        return error_set(error, NODE_ERROR_INVALID, "%s (not set in %s): %s", key, conf->dir, reason);
    return error_set(error, NODE_ERROR_INVALID, "%s: %s: %s", origin, key, reason);
}
