/* Works out everything that a container's parent needs to launch it. */
#include "nmd/core.h"
#include "nmd/launch/script.h"
#include "proto/ipc/credentials.h"

#define TOKENS_NAME "container_tokens"
#define EMPTY_CREDENTIALS "HDTS\0\0\0"

enum {
    MAX_SECRETS = 3
};

typedef struct {
    const NmContainer *container;
    const NmNode *node;
    GStrv local_dirs, log_roots;
    NmEnvironment *variables;
    GPtrArray *seed;
    Nmd__File secrets[MAX_SECRETS], *secret_list[MAX_SECRETS];
    size_t n_secrets;
} Plan;

/* The good local dirs in which locfs has made the application's directory. */
static GStrv find_local_dirs(const NmApplication *application)
{
    GStrv dirs = nm_dirs_get_good(application->node->local_dirs);
    const char *const *opened = (const char *const *)application->priv->local_dirs;
    size_t n_kept = 0;

    for (char **dir = dirs; *dir != NULL; dir++) {
        char *path = g_steal_pointer(dir);

        if (opened != NULL && g_strv_contains(opened, path))
            dirs[n_kept++] = path;
        else
            g_free(path);
    }
    return dirs;
}

static char *get_work_dir(const NmContainer *container, const char *local_dir)
{
    return nm_application_get_dir(container->application, local_dir, container->id);
}

static char *get_application_dir(const NmContainer *container, const char *local_dir)
{
    return nm_application_get_dir(container->application, local_dir, NULL);
}

static char *get_user_dir(const NmContainer *container, const char *local_dir)
{
    return g_strconcat(local_dir, "/usercache/", container->user, "/", NULL);
}

static char *get_log_dir(const NmContainer *container, const char *log_root)
{
    return g_build_filename(log_root, container->application->id, container->id, NULL);
}

typedef char *(*PathFunc)(const NmContainer *container, const char *root);

static GStrv map_dirs(const NmContainer *container, char **roots, PathFunc get_path)
{
    GStrv paths = g_new0(char *, g_strv_length(roots) + 1);

    for (size_t i = 0; roots[i] != NULL; i++)
        paths[i] = get_path(container, roots[i]);
    return paths;
}

static bool choose(const NmContainer *container, const NmDirs *dirs, char **good, PathFunc get_path,
                   char **chosen, GError **error)
{
    g_auto(GStrv) paths = map_dirs(container, good, get_path);

    if (good[0] == NULL)
        return error_set(error, NODE_ERROR_DISK, "Most of the disks failed. None has room for the container");
    if (*chosen == NULL)
        *chosen = get_path(container, nm_dirs_choose(dirs, good));
    return g_strv_contains((const char *const *)paths, *chosen) ||
           error_set(error, NODE_ERROR_DISK, "The disk that holds %s has failed", *chosen);
}

bool nm_plan_choose_dirs(NmContainer *container, GError **error)
{
    const NmNode *node = nm_container_get_node(container);
    g_autofree char *shortage = nm_node_describe_disk_shortage(node);
    g_auto(GStrv) local_dirs = find_local_dirs(container->application);
    g_auto(GStrv) log_roots = nm_dirs_get_good(node->log_dirs);

    if (shortage != NULL)
        return error_set(error, NODE_ERROR_DISK, "Most of the disks failed. %s", shortage);
    return choose(container, node->local_dirs, local_dirs, get_work_dir, &container->work_dir, error) &&
           choose(container, node->log_dirs, log_roots, get_log_dir, &container->log_dir, error);
}

/* Takes `value`. */
static void set(Plan *plan, const char *name, char *value)
{
    nm_environment_set_literal(plan->variables, name, value);
    g_free(value);
}

static void set_dirs(Plan *plan, const char *name, char **roots, PathFunc get_path)
{
    g_auto(GStrv) paths = map_dirs(plan->container, roots, get_path);

    set(plan, name, g_strjoinv(",", paths));
}

static char *format_counters(const NmContainer *container)
{
    uint64_t bytes[2] = {}; /* missed, then cached */
    unsigned files[2] = {};

    for (unsigned i = 0; i < container->fetches->len; i++) {
        const NmFetch *fetch = container->fetches->pdata[i];

        bytes[fetch->cached] += fetch->source_bytes;
        files[fetch->cached] += fetch->state == NM_FETCH_READY;
    }
    return g_strdup_printf("%" G_GUINT64_FORMAT ",%" G_GUINT64_FORMAT ",%u,%u,%" G_GINT64_FORMAT, bytes[0],
                           bytes[1], files[0], files[1],
                           container->timeline.localized_ms - container->timeline.requested_ms);
}

static void set_node_variables(Plan *plan)
{
    const NmContainer *container = plan->container;
    const NmNode *node = plan->node;

    set(plan, "HADOOP_TOKEN_FILE_LOCATION", g_build_filename(container->work_dir, TOKENS_NAME, NULL));
    set(plan, "CONTAINER_ID", g_strdup(container->id));
    set(plan, "NM_PORT", g_strdup_printf("%d", node->identity.port));
    set(plan, "NM_HOST", g_strdup(node->identity.host));
    set(plan, "NM_HTTP_PORT", g_strdup_printf("%d", node->identity.http_port));
    set_dirs(plan, "LOCAL_DIRS", plan->local_dirs, get_application_dir);
    set_dirs(plan, "LOCAL_USER_DIRS", plan->local_dirs, get_user_dir);
    set_dirs(plan, "LOG_DIRS", plan->log_roots, get_log_dir);
    set(plan, "USER", g_strdup(container->user));
    set(plan, "LOGNAME", g_strdup(container->user));
    set(plan, "HOME", g_strdup(node->settings.home_dir));
    set(plan, "PWD", g_strdup(container->work_dir));
    set(plan, "LOCALIZATION_COUNTERS", format_counters(container));
    nm_environment_set(plan->variables, "JVM_PID", "$$");
    for (unsigned i = 0; i < node->services->len; i++) {
        const NmService *service = node->services->pdata[i];
        g_autofree char *name = g_strconcat("NM_AUX_SERVICE_", service->name, NULL);

        set(plan, name,
            g_base64_encode(g_bytes_get_data(service->metadata, NULL), g_bytes_get_size(service->metadata)));
    }
}

static void add_secret(Plan *plan, const char *name, ProtobufCBinaryData content)
{
    Nmd__File *file = &plan->secrets[plan->n_secrets];

    nmd__file__init(file);
    file->name = (char *)name;
    file->content = content;
    plan->secret_list[plan->n_secrets++] = file;
}

static const Rpc__CredentialsKV *find_secret(const Rpc__Credentials *credentials, const char *alias)
{
    for (size_t i = 0; credentials != NULL && i < credentials->n_secrets; i++) {
        if (g_str_equal(credentials->secrets[i]->alias, alias))
            return credentials->secrets[i];
    }
    return NULL;
}

/* The ResourceManager's certificates for an ApplicationMaster's web server. The password stays out of the
 * script, which is copied to the logs. */
static void add_certificates(Plan *plan, const Rpc__Credentials *credentials, const char *kind,
                             const char *name)
{
    g_autofree char *alias = g_strconcat("yarn.application.am.", kind, NULL);
    g_autofree char *password_alias = g_strconcat(alias, ".password", NULL);
    g_autofree char *prefix = g_ascii_strup(kind, -1);
    g_autofree char *variable = g_strconcat(prefix, "_FILE_LOCATION", NULL);
    const Rpc__CredentialsKV *store = find_secret(credentials, alias);
    const Rpc__CredentialsKV *password = find_secret(credentials, password_alias);

    if (store == NULL || password == NULL || password->secret.len == 0)
        return;
    add_secret(plan, name, store->secret);
    set(plan, variable, g_build_filename(plan->container->work_dir, name, NULL));
    g_ptr_array_add(plan->seed, g_strdup_printf("%s_PASSWORD=%.*s", prefix, (int)password->secret.len,
                                                (const char *)password->secret.data));
}

static void send_with_links(const NmContainer *container, Nmd__Launch *launch)
{
    g_autoptr(GPtrArray) fetches = nm_fetches_get_linked(container);
    g_autofree Nmd__Variable *links = g_new(Nmd__Variable, fetches->len);
    g_autofree Nmd__Variable **list = g_new(Nmd__Variable *, fetches->len);

    for (unsigned i = 0; i < fetches->len; i++) {
        const NmFetch *fetch = fetches->pdata[i];

        list[i] = &links[i];
        nmd__variable__init(list[i]);
        list[i]->name = fetch->link->name;
        list[i]->value = fetch->path;
    }
    launch->links = list;
    launch->n_links = fetches->len;
    nm_process_launch(container->priv->process, launch);
}

static Nmd__Launch describe_settings(const NmNode *node)
{
    const NmSettings *settings = &node->settings;
    Nmd__Launch launch = NMD__LAUNCH__INIT;

    launch.has_node_gid = settings->linux_executor;
    launch.node_gid = node->account->gid;
    launch.log_dir_mode = (uint32_t)settings->log_dir_mode;
    launch.debug_info = settings->debug_info;
    launch.outlives_nmd = settings->recovery;
    launch.kill_delay_ms = settings->kill_delay_ms;
    launch.niceness = (int32_t)settings->niceness;
    launch.stderr_pattern = (char *)settings->stderr_pattern;
    launch.stderr_bytes = settings->stderr_bytes;
    return launch;
}

static void send_script(Plan *plan, char *script)
{
    const NmContainer *container = plan->container;
    g_auto(GStrv) container_dirs = map_dirs(container, plan->local_dirs, get_work_dir);
    g_autofree char *log_root = g_canonicalize_filename("../..", container->log_dir);
    g_autoptr(GPtrArray) cgroups = nm_cgroups_plan(
        plan->node->cgroups, container->id, container->start->allocation, plan->node->scheduler.vcores);
    Locfs__Account account = account_to_message(container->application->account);
    Nmd__Launch launch = describe_settings(plan->node);

    launch.id = (char *)container->id;
    launch.application = (char *)container->application->id;
    launch.account = &account;
    launch.container_dirs = container_dirs;
    launch.n_container_dirs = g_strv_length(container_dirs);
    launch.work_dir = container->work_dir;
    launch.log_roots = plan->log_roots;
    launch.n_log_roots = g_strv_length(plan->log_roots);
    launch.log_root = log_root;
    launch.secrets = plan->secret_list;
    launch.n_secrets = plan->n_secrets;
    launch.script = script;
    launch.environment = (char **)plan->seed->pdata;
    launch.n_environment = plan->seed->len;
    launch.streams_output = container->application->standalone;
    launch.cgroups = (Nmd__Cgroup **)cgroups->pdata;
    launch.n_cgroups = cgroups->len;
    send_with_links(container, &launch);
}

/* Stock's default executor ignores the variable, and jobs that pass there must pass here. */
static const char *find_foreign_runtime(const NmNode *node, const Nmd__Context *context)
{
    for (size_t i = 0; node->settings.linux_executor && i < context->n_env; i++) {
        const char *value = context->env[i]->value;

        if (g_str_equal(context->env[i]->name, "YARN_CONTAINER_RUNTIME_TYPE") && value[0] != '\0' &&
            g_ascii_strcasecmp(value, "default") != 0)
            return value;
    }
    return NULL;
}

void nm_plan_send(NmContainer *container)
{
    const NmNode *node = nm_container_get_node(container);
    const Nmd__Context *context = container->start->context;
    const char *runtime = find_foreign_runtime(node, context);

    if (runtime != NULL) {
        g_autofree char *cause = g_strdup_printf("this node has no container runtime \"%s\"", runtime);

        nm_process_fail(container->priv->process, cause);
        return;
    }
    g_auto(GStrv) local_dirs = find_local_dirs(container->application);
    g_auto(GStrv) log_roots = nm_dirs_get_good(node->log_dirs);
    g_autoptr(NmEnvironment) variables = nm_environment_new();
    g_autoptr(GPtrArray) seed = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Rpc__Credentials) credentials =
        credentials_parse((Slice){context->credentials.data, context->credentials.len}, NULL);
    ProtobufCBinaryData no_tokens = {sizeof EMPTY_CREDENTIALS - 1, (uint8_t *)EMPTY_CREDENTIALS};
    Plan plan = {container, node, local_dirs, log_roots, variables, seed};
    bool literal = container->application->standalone;
    NmScript script = {
        &node->settings.environment, context, variables,
        container->log_dir,          literal, .seeded = !literal && !node->settings.linux_executor};

    set_node_variables(&plan);
    add_secret(&plan, TOKENS_NAME, context->credentials.len > 0 ? context->credentials : no_tokens);
    add_certificates(&plan, credentials, "keystore", "yarn_provided.keystore");
    add_certificates(&plan, credentials, "truststore", "yarn_provided.truststore");
    g_autofree char *text = nm_script_write(&script, seed);

    send_script(&plan, text);
}
