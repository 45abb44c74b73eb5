#include "nmd/web/acl.h"
#include "common/conf/accounts.h"
#include <grp.h>
#include <string.h>

static bool is_listed(const char *list, const char *name)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);

    for (char **item = items; *item != NULL; item++)
        if (strcmp(g_strstrip(*item), name) == 0 && *name != '\0')
            return true;
    return false;
}

/* NULL if the user has no entry in "user=group,group;user=...". */
static GStrv get_static_groups(const Conf *conf, const char *user)
{
    g_auto(GStrv) entries =
        g_strsplit(conf_get(conf, "hadoop.user.group.static.mapping.overrides", "dr.who=;"), ";", -1);

    for (char **entry = entries; *entry != NULL; entry++) {
        g_auto(GStrv) sides = g_strsplit(*entry, "=", 2);
        if (sides[0] != NULL && strcmp(g_strstrip(sides[0]), user) == 0)
            return g_strsplit(sides[1] != NULL ? sides[1] : "", ",", -1);
    }
    return NULL;
}

static bool gid_is_listed(const char *list, gid_t gid)
{
    const size_t size = 1 << 20; /* a group's entry holds all its members */
    g_autofree char *buffer = g_malloc(size);
    struct group group, *found = NULL;

    return getgrgid_r(gid, &group, buffer, size, &found) == 0 && found != NULL &&
           is_listed(list, group.gr_name);
}

static bool has_listed_group(const Conf *conf, const char *list, const char *user)
{
    g_auto(GStrv) groups = get_static_groups(conf, user);
    g_autoptr(Account) account = groups == NULL ? account_from_name(user, NULL) : NULL;

    for (char **group = groups; group != NULL && *group != NULL; group++)
        if (is_listed(list, g_strstrip(*group)))
            return true;
    for (size_t i = 0; account != NULL && i < account->n_groups; i++)
        if (gid_is_listed(list, account->groups[i]))
            return true;
    return account != NULL && gid_is_listed(list, account->gid);
}

bool nm_acl_allows(const Conf *conf, const char *acl, const char *user)
{
    g_auto(GStrv) parts = g_strsplit(acl, " ", 2);

    if (parts[0] == NULL)
        return false;
    const char *groups = parts[1] != NULL ? g_strstrip(parts[1]) : "";
    if (strcmp(g_strstrip(parts[0]), "*") == 0 || strcmp(groups, "*") == 0 || is_listed(parts[0], user))
        return true;
    return *groups != '\0' && has_listed_group(conf, groups, user);
}
