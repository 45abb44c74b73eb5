#include "nmd/yarn/settings.h"
#include <string.h>

#define RM "yarn.resourcemanager."
#define RESOURCE_TYPE "yarn.nodemanager.resource-type."
#define MINIMUM_VERSION "yarn.nodemanager.resourcemanager.minimum.version"

static bool uses_ha(const Conf *conf)
{
    return conf_get_bool(conf, RM "ha.enabled", false);
}

/* `suffix` is "" or, for one of several ResourceManagers, a dot and its id. */
static char *find_tracker(const Conf *conf, const char *suffix)
{
    g_autofree char *address_key = g_strconcat(RM "resource-tracker.address", suffix, NULL);
    g_autofree char *host_key = g_strconcat(RM "hostname", suffix, NULL);
    const char *address = conf_get(conf, address_key, conf_get(conf, host_key, NULL));

    if (address == NULL)
        return NULL;
    return g_strconcat(address, strchr(address, ':') == NULL ? ":8031" : "", NULL);
}

bool nm_settings_name_resource_manager(const Conf *conf)
{
    g_autofree char *tracker = find_tracker(conf, "");

    return tracker != NULL || uses_ha(conf);
}

GStrv nm_settings_get_trackers(const Conf *conf, GError **error)
{
    g_auto(GStrv) ids = conf_get_list(conf, RM "ha.rm-ids", "");
    g_auto(GStrv) trackers = g_new0(char *, g_strv_length(ids) + 2);

    if (!uses_ha(conf)) {
        trackers[0] = find_tracker(conf, "");
        return g_steal_pointer(&trackers);
    }
    if (ids[0] == NULL) {
        conf_reject(conf, RM "ha.enabled", error, "needs " RM "ha.rm-ids");
        return NULL;
    }
    for (size_t i = 0; ids[i] != NULL; i++) {
        g_autofree char *suffix = g_strconcat(".", ids[i], NULL);

        trackers[i] = find_tracker(conf, suffix);
        if (trackers[i] == NULL) {
            conf_reject(conf, RM "ha.rm-ids", error, "%s has no address: set " RM "hostname.%s", ids[i],
                        ids[i]);
            return NULL;
        }
    }
    return g_steal_pointer(&trackers);
}

static bool add_resource_type(const Conf *conf, const char *key, Yarn__Resource *resource, Arena *arena,
                              GError **error)
{
    static const char *const units[] = {"",  "p", "n",  "u",  "m",  "k",  "M",  "G",
                                        "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi", NULL};
    const char *name = key + strlen(RESOURCE_TYPE);
    const char *text = conf_get(conf, key, "");
    size_t digits = strspn(text, G_CSET_DIGITS);

    if (g_str_equal(name, "memory-mb") || g_str_equal(name, "vcores"))
        return conf_reject(conf, key, error,
                           "use yarn.nodemanager.resource.memory-mb and .cpu-vcores instead");
    if (digits == 0 || digits > 18 || !g_strv_contains(units, text + digits))
        return conf_reject(conf, key, error, "\"%s\" is not an amount such as 4 or 16Gi", text);

    /* The ResourceManager converts it to the type's own unit. */
    Yarn__ResourceInformation *type = arena_new_message(arena, &yarn__resource_information__descriptor);
    type->key = arena_keep(arena, g_strdup(name));
    type->has_value = true;
    type->value = g_ascii_strtoll(text, NULL, 10);
    type->units = arena_keep(arena, g_strdup(text + digits));
    resource->resource_value_map[resource->n_resource_value_map++] = type;
    return true;
}

bool nm_settings_add_resource_types(const Conf *conf, Yarn__Resource *resource, Arena *arena, GError **error)
{
    g_auto(GStrv) keys = conf_get_keys(conf, RESOURCE_TYPE);

    resource->resource_value_map = arena_new_array(arena, g_strv_length(keys));
    for (char **key = keys; *key != NULL; key++) {
        if (!add_resource_type(conf, *key, resource, arena, error))
            return false;
    }
    return true;
}

bool nm_settings_check_version(const Conf *conf, const char *version, GError **error)
{
    const char *minimum = conf_get(conf, MINIMUM_VERSION, "NONE");

    if (g_str_equal(minimum, "NONE"))
        return true;
    if (g_str_equal(minimum, "EqualToNM"))
        minimum = NM_HADOOP_VERSION;
    if (version == NULL || strverscmp(version, minimum) < 0)
        return conf_reject(conf, MINIMUM_VERSION, error, "the ResourceManager's version (%s) is less than %s",
                           version != NULL ? version : "unknown", minimum);
    return true;
}
