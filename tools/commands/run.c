#include "tools/commands/commands.h"
#include "tools/relay.h"
#include "tools/wanted.h"
#include <string.h>

static void free_variable(void *data)
{
    Nmd__Variable *variable = data;

    g_free(variable->name);
    g_free(variable);
}

/* NAME=VALUE, or NAME for the caller's own value if there is one. A later setting replaces an earlier. */
static bool set_variable(GPtrArray *variables, const char *setting, GError **error)
{
    size_t length = strcspn(setting, "=");
    const char *value = setting[length] == '=' ? setting + length + 1 : g_getenv(setting);

    if (length == 0)
        return session_misuse(error, "--env: \"%s\" has no name", setting);
    if (value == NULL)
        return true;
    Nmd__Variable *variable = g_new(Nmd__Variable, 1);
    nmd__variable__init(variable);
    variable->name = g_strndup(setting, length);
    variable->value = (char *)value;
    for (unsigned i = variables->len; i-- > 0;) {
        if (strcmp(((Nmd__Variable *)variables->pdata[i])->name, variable->name) == 0)
            g_ptr_array_remove_index(variables, i);
    }
    g_ptr_array_add(variables, variable);
    return true;
}

static GPtrArray *get_variables(const Session *session, char **settings, GError **error)
{
    /* A node hands these down from its daemon, but another command may have started the private one. */
    static const char *const inherited[] = {"PATH", "LANG", "TZ", "JAVA_HOME", "HADOOP_HOME"};
    g_autoptr(GPtrArray) variables = g_ptr_array_new_with_free_func(free_variable);

    for (size_t i = 0; session_is_private(session) && i < G_N_ELEMENTS(inherited); i++)
        set_variable(variables, inherited[i], NULL);
    for (char **setting = settings; setting != NULL && *setting != NULL; setting++) {
        if (!set_variable(variables, *setting, error))
            return NULL;
    }
    return g_steal_pointer(&variables);
}

/* YARN would keep one of them, and say nothing. */
static bool check_names_differ(const GPtrArray *links, GError **error)
{
    g_autoptr(GHashTable) urls = g_hash_table_new(g_str_hash, g_str_equal);

    for (unsigned i = 0; i < links->len; i++) {
        const Nmd__Link *link = links->pdata[i];
        const char *other = g_hash_table_lookup(urls, link->name);

        if (other != NULL && !g_str_has_suffix(link->name, "*"))
            return session_misuse(error, "%s and %s would both be named \"%s\": add #NAME to one", other,
                                  link->spec->url, link->name);
        g_hash_table_insert(urls, link->name, link->spec->url);
    }
    return true;
}

bool command_run(Session *session, GError **error)
{
    g_auto(Wanted) wanted = {};
    g_auto(GStrv) settings = NULL;
    Nmd__Run run = NMD__RUN__INIT;
    const GOptionEntry options[] = {
        WANTED_OPTIONS(&wanted),
        OPTION_LIST("env", &settings, "Set a variable, or pass on your own", "NAME[=VALUE]"),
        {"memory", 0, 0, G_OPTION_ARG_INT64, &run.memory_mb, "Allocate this much memory", "MB"},
        {"vcores", 0, 0, G_OPTION_ARG_INT, &run.vcores, "Allocate this many cores", "N"},
        {NULL},
    };

    if (!session_parse(session, options, error) || !wanted_resolve(&wanted, NULL, error) ||
        !check_names_differ(wanted.links, error))
        return false;
    if (run.memory_mb < 0 || run.vcores < 0)
        return session_misuse(error, "--memory and --vcores cannot be negative");
    g_autoptr(GPtrArray) variables = get_variables(session, settings, error);
    if (variables == NULL)
        return false;

    run.argv = session->operands;
    run.n_argv = g_strv_length(session->operands);
    run.env = (Nmd__Variable **)variables->pdata;
    run.n_env = variables->len;
    run.links = (Nmd__Link **)wanted.links->pdata;
    run.n_links = wanted.links->len;
    run.has_memory_mb = run.memory_mb > 0;
    run.has_vcores = run.vcores > 0;
    run.user = wanted.user;
    run.has_credentials = wanted.credentials.data != NULL;
    run.credentials = wanted.credentials;
    return relay_run(session, &run, error);
}
