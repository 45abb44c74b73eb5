#include "nmd/launch/environment.h"
#include <stdlib.h>

#define ADMIN_ENV "yarn.nodemanager.admin-env"
#define DEFAULT_WHITELIST                                                                        \
    "JAVA_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_CONF_DIR,CLASSPATH_PREPEND_DISTCACHE," \
    "HADOOP_YARN_HOME,HADOOP_HOME,PATH,LANG,TZ"
#define ADD_OPENS                                                                                  \
    "--add-opens=java.base/java.lang=ALL-UNNAMED --add-exports=java.base/sun.net.dns=ALL-UNNAMED " \
    "--add-exports=java.base/sun.net.util=ALL-UNNAMED"

enum {
    FIRST_JAVA_WITH_CLOSED_MODULES = 17
};

NmEnvironment *nm_environment_new(void)
{
    NmEnvironment *environment = g_new(NmEnvironment, 1);

    environment->names = g_ptr_array_new_with_free_func(g_free);
    environment->values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return environment;
}

void nm_environment_free(NmEnvironment *environment)
{
    g_hash_table_unref(environment->values);
    g_ptr_array_unref(environment->names);
    g_free(environment);
}

static void take(NmEnvironment *environment, const char *name, char *value)
{
    char *key = (char *)name;

    if (!g_hash_table_contains(environment->values, name)) {
        key = g_strdup(name);
        g_ptr_array_add(environment->names, key);
    }
    g_hash_table_insert(environment->values, key, value);
}

void nm_environment_set(NmEnvironment *environment, const char *name, const char *shell_text)
{
    take(environment, name, g_strdup(shell_text));
}

void nm_environment_set_literal(NmEnvironment *environment, const char *name, const char *text)
{
    take(environment, name, nm_shell_escape(text));
}

const char *nm_environment_get(const NmEnvironment *environment, const char *name)
{
    return g_hash_table_lookup(environment->values, name);
}

char *nm_shell_escape(const char *text)
{
    GString *escaped = g_string_new(NULL);

    for (const char *c = text; *c != '\0'; c++) {
        if (strchr("\\\"$`", *c) != NULL)
            g_string_append_c(escaped, '\\');
        g_string_append_c(escaped, *c);
    }
    return g_string_free(escaped, false);
}

size_t nm_shell_name_length(const char *text)
{
    return g_ascii_isdigit(text[0]) ? 0 : strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
}

static void add_in_order(const NmEnvironment *environment, const char *name, GHashTable *seen,
                         GPtrArray *order)
{
    void *key = NULL, *value = NULL;
    bool in_double_quotes = true;

    if (!g_hash_table_lookup_extended(environment->values, name, &key, &value) ||
        !g_hash_table_add(seen, key))
        return;
    for (const char *c = value; *c != '\0'; c++) {
        if (*c == '"') {
            in_double_quotes = !in_double_quotes;
        } else if (*c == '\'' && !in_double_quotes && strchr(c + 1, '\'') != NULL) {
            c = strchr(c + 1, '\'');
        } else if (*c == '\\' && c[1] != '\0') {
            c++;
        } else if (*c == '$') {
            const char *start = c + 1 + (c[1] != '{' ? 0 : 1 + (c[2] == '#'));
            g_autofree char *needed = g_strndup(start, nm_shell_name_length(start));

            add_in_order(environment, needed, seen, order);
        }
    }
    g_ptr_array_add(order, key);
}

GPtrArray *nm_environment_sort(const NmEnvironment *environment)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *order = g_ptr_array_new();

    for (unsigned i = 0; i < environment->names->len; i++)
        add_in_order(environment, environment->names->pdata[i], seen, order);
    return order;
}

static GStrv add_script_defaults(char **daemon, const Conf *conf)
{
    static const char *const homes[] = {"HADOOP_COMMON_HOME", "HADOOP_HDFS_HOME", "HADOOP_YARN_HOME",
                                        "HADOOP_MAPRED_HOME"};
    const char *home = g_environ_getenv(daemon, "HADOOP_HOME");
    GStrv result = g_environ_setenv(g_strdupv(daemon), "MALLOC_ARENA_MAX", "4", false);

    if (conf_get_dir(conf) != NULL) {
        g_autofree char *dir = g_canonicalize_filename(conf_get_dir(conf), NULL);

        result = g_environ_setenv(result, "HADOOP_CONF_DIR", dir, false);
    }
    for (size_t i = 0; home != NULL && i < G_N_ELEMENTS(homes); i++)
        result = g_environ_setenv(result, homes[i], home, false);
    return result;
}

static char *find_java_home(char **daemon)
{
    if (g_environ_getenv(daemon, "JAVA_HOME") != NULL)
        return g_strdup(g_environ_getenv(daemon, "JAVA_HOME"));
    g_autofree char *link = g_find_program_in_path("java");
    g_autofree char *program = link == NULL ? NULL : realpath(link, NULL);

    return program == NULL ? NULL : g_canonicalize_filename("../..", program);
}

static int64_t find_java_version(char **daemon)
{
    static const char field[] = "JAVA_VERSION=\"";
    g_autofree char *home = find_java_home(daemon);
    g_autofree char *path = home == NULL ? NULL : g_build_filename(home, "release", NULL);
    g_autofree char *release = NULL;

    if (path == NULL || !g_file_get_contents(path, &release, NULL, NULL) || strstr(release, field) == NULL)
        return 0;
    return g_ascii_strtoll(strstr(release, field) + strlen(field), NULL, 10);
}

static NmEnvironment *read_admin_variables(const Conf *conf)
{
    NmEnvironment *admin = nm_environment_new();
    g_auto(GStrv) items =
        g_strsplit(conf_get(conf, ADMIN_ENV, "MALLOC_ARENA_MAX=$MALLOC_ARENA_MAX"), ",", -1);
    g_auto(GStrv) keys = conf_get_keys(conf, ADMIN_ENV ".");

    for (char **item = items; *item != NULL; item++) {
        size_t length = nm_shell_name_length(g_strchug(*item));

        if (length > 0 && (*item)[length] == '=') {
            (*item)[length] = '\0';
            nm_environment_set(admin, *item, *item + length + 1);
        }
    }
    for (char **key = keys; *key != NULL; key++)
        nm_environment_set(admin, *key + strlen(ADMIN_ENV "."), conf_get_raw(conf, *key, ""));
    return admin;
}

void nm_environment_rules_read(NmEnvironmentRules *rules, const Conf *conf, char **daemon)
{
    g_auto(GStrv) whitelist = conf_get_list(conf, "yarn.nodemanager.env-whitelist", DEFAULT_WHITELIST);

    rules->daemon = add_script_defaults(daemon, conf);
    rules->inherited = nm_environment_new();
    for (char **name = whitelist; *name != NULL; name++) {
        if (g_environ_getenv(rules->daemon, *name) != NULL)
            nm_environment_set_literal(rules->inherited, *name, g_environ_getenv(rules->daemon, *name));
    }
    rules->admin = read_admin_variables(conf);
    rules->forced_path = conf_get(conf, "yarn.nodemanager.force.path", NULL);
    rules->needs_add_opens = find_java_version(daemon) >= FIRST_JAVA_WITH_CLOSED_MODULES;
}

void nm_environment_rules_clear(NmEnvironmentRules *rules)
{
    g_clear_pointer(&rules->daemon, g_strfreev);
    g_clear_pointer(&rules->inherited, nm_environment_free);
    g_clear_pointer(&rules->admin, nm_environment_free);
}

char *nm_environment_expand(const NmEnvironmentRules *rules, const char *text, const char *log_dir)
{
    const char *const replacements[][2] = {{"<LOG_DIR>", log_dir},
                                           {"<CPS>", ":"},
                                           {"<ADD_OPENS>", rules->needs_add_opens ? ADD_OPENS : ""},
                                           {"{{", "$"},
                                           {"}}", ""}};
    char *result = g_strdup(text);

    /* g_string_replace would take quadratic time. */
    for (size_t i = 0; i < G_N_ELEMENTS(replacements); i++) {
        g_auto(GStrv) parts = g_strsplit(result, replacements[i][0], -1);

        g_free(result);
        result = g_strjoinv(replacements[i][1], parts);
    }
    return result;
}

/* In an administrator's value, $X is the job's X, else the daemon's, else empty. */
static void append_admin_value(NmEnvironment *job, const NmEnvironmentRules *rules, const char *name)
{
    const char *own = nm_environment_get(job, name);
    GString *value = g_string_new(own);

    if (own != NULL)
        g_string_append_c(value, ':');
    for (const char *c = nm_environment_get(rules->admin, name); *c != '\0'; c++) {
        size_t length = *c == '$' ? nm_shell_name_length(c + 1) : 0;

        if (length == 0) {
            g_string_append_c(value, *c);
            continue;
        }
        g_autofree char *variable = g_strndup(c + 1, length);
        const char *found = nm_environment_get(job, variable);

        found = found != NULL ? found : g_environ_getenv(rules->daemon, variable);
        g_string_append(value, found != NULL ? found : "");
        c += length;
    }
    take(job, name, g_string_free(value, false));
}

NmEnvironment *nm_environment_of_job(const NmEnvironmentRules *rules, const Nmd__Context *context,
                                     const char *log_dir, bool literal)
{
    NmEnvironment *job = nm_environment_new();

    for (size_t i = 0; i < context->n_env; i++) {
        const Nmd__Variable *variable = context->env[i];

        take(job, variable->name, literal ? nm_shell_escape(variable->value) : g_strdup(variable->value));
    }
    for (unsigned i = 0; i < rules->admin->names->len; i++)
        append_admin_value(job, rules, rules->admin->names->pdata[i]);
    if (rules->forced_path != NULL) {
        const char *own = nm_environment_get(job, "PATH");

        take(job, "PATH",
             g_strconcat(rules->forced_path, ":", own != NULL && *own != '\0' ? own : "$PATH", NULL));
    }
    for (unsigned i = 0; !literal && i < job->names->len; i++) {
        const char *name = job->names->pdata[i];

        take(job, name, nm_environment_expand(rules, nm_environment_get(job, name), log_dir));
    }
    return job;
}
