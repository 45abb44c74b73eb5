#include "nmd/yarn/provider.h"
#include "nmd/yarn/label_text.h"
#include "nmd/yarn/periodic.h"
#include "nmd/yarn/script.h"

struct NmProvider {
    NmNode *node;
    NmProviderKind kind;
    NmPeriodic *periodic;
    GStrv argv;
    char *text; /* the last valid value, as a script prints it; NULL without a provider */
    int64_t resync_interval_ms, next_send_us;
};

static const char *const key_prefixes[] = {"yarn.nodemanager.node-labels.",
                                           "yarn.nodemanager.node-attributes."};
static const char *const value_keys[] = {
    "yarn.nodemanager.node-labels.provider.configured-node-partition",
    "yarn.nodemanager.node-attributes.provider.configured-node-attributes"};

static void *parse(NmProviderKind kind, const char *text, Arena *arena, GError **error)
{
    if (kind == NM_PROVIDE_LABELS)
        return nm_labels_parse(text, arena, error);
    return nm_attributes_parse(text, arena, error);
}

static char *read_configured(const Conf *conf, NmProviderKind kind)
{
    const char *value = conf_get(conf, value_keys[kind], "");
    if (kind == NM_PROVIDE_LABELS)
        return g_strconcat(NM_PARTITION_MARK, value, NULL);

    g_auto(GStrv) attributes = g_strsplit(value, ":", -1);
    GString *text = g_string_new(NULL);
    for (char **attribute = attributes; *attribute != NULL; attribute++) {
        if (g_strstrip(*attribute)[0] != '\0')
            g_string_append_printf(text, NM_ATTRIBUTE_MARK "%s\n", *attribute);
    }
    return g_string_free(text, false);
}

static char *fetch(void *data, Cancel *cancel, GError **error)
{
    const NmProvider *provider = data;

    if (provider->argv != NULL)
        return nm_script_run(provider->argv, nm_node_get_account(provider->node), cancel, error);

    g_autoptr(Conf) conf = conf_load(conf_get_dir(nm_node_get_conf(provider->node)), error);
    return conf != NULL ? read_configured(conf, provider->kind) : NULL;
}

static void on_fetched(void *data, const char *text, const GError *error)
{
    NmProvider *provider = data;
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GError) invalid = NULL;

    if (error != NULL || parse(provider->kind, text, arena, &invalid) == NULL) {
        g_warning("%sprovider: %s; keeping the last value", key_prefixes[provider->kind],
                  (error != NULL ? error : invalid)->message);
    } else if (!g_str_equal(text, provider->text)) {
        g_free(provider->text);
        provider->text = g_strdup(text);
        provider->next_send_us = 0;
    }
}

static char *key_of(const NmProvider *provider, const char *name, Arena *arena)
{
    return arena_keep(arena, g_strconcat(key_prefixes[provider->kind], name, NULL));
}

/* Leaves provider->text NULL if none is configured. */
static bool read_settings(NmProvider *provider, const Conf *conf, NmPeriodicTask *task, GError **error)
{
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GError) invalid = NULL;
    const char *type = conf_get(conf, key_of(provider, "provider", arena), "");
    bool script = g_ascii_strcasecmp(type, "script") == 0;

    *task = (NmPeriodicTask){fetch, on_fetched, provider, 600000, 1200000, script};
    if (type[0] == '\0')
        return true;
    if (!conf_get_int(conf, key_of(provider, "resync-interval-ms", arena), 0, INT32_MAX,
                      &provider->resync_interval_ms, error) ||
        !conf_get_int(conf, key_of(provider, "provider.fetch-interval-ms", arena), -1, INT32_MAX,
                      &task->interval_ms, error) ||
        !conf_get_int(conf, key_of(provider, "provider.fetch-timeout-ms", arena), 1, INT32_MAX,
                      &task->timeout_ms, error))
        return false;
    if (script) {
        provider->argv = nm_script_read(conf, key_of(provider, "provider.script.", arena), error);
        if (provider->argv == NULL)
            return false;
    }
    provider->text = script ? g_strdup("") : read_configured(conf, provider->kind);
    if (parse(provider->kind, provider->text, arena, &invalid) == NULL)
        return conf_reject(conf, value_keys[provider->kind], error, "%s", invalid->message);
    return true;
}

bool nm_provider_check(const Conf *conf, NmProviderKind kind, GError **error)
{
    NmProvider *provider = g_new0(NmProvider, 1);
    NmPeriodicTask task;

    provider->kind = kind;
    bool is_good = read_settings(provider, conf, &task, error);

    nm_provider_free(provider);
    return is_good;
}

NmProvider *nm_provider_new(NmNode *node, NmProviderKind kind, GError **error)
{
    NmProvider *provider = g_new0(NmProvider, 1);
    NmPeriodicTask task;

    provider->node = node;
    provider->kind = kind;
    provider->resync_interval_ms = 120000;
    if (!read_settings(provider, nm_node_get_conf(node), &task, error))
        g_clear_pointer(&provider, nm_provider_free);
    else if (provider->text != NULL)
        provider->periodic = nm_periodic_new(node, &task);
    return provider;
}

void nm_provider_free(NmProvider *provider)
{
    g_clear_pointer(&provider->periodic, nm_periodic_free);
    g_strfreev(provider->argv);
    g_free(provider->text);
    g_free(provider);
}

void *nm_provider_take(NmProvider *provider, bool always, Arena *arena)
{
    int64_t now_us = g_get_monotonic_time();

    if (provider->text == NULL || (!always && now_us < provider->next_send_us))
        return NULL;
    provider->next_send_us = now_us + provider->resync_interval_ms * 1000;
    return parse(provider->kind, provider->text, arena, NULL);
}
