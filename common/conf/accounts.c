#include "common/conf/accounts.h"
#include "common/error.h"
#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NODE_USER "nmd.user"
#define NONSECURE "yarn.nodemanager.linux-container-executor.nonsecure-mode."
#define UTF8_BOM "\xef\xbb\xbf"

enum {
    PASSWD_BUFFER_SIZE = 16 << 10,
    DEFAULT_MIN_UID = 1000,
};

Account *account_new(const char *name, uid_t uid, gid_t gid, const gid_t *groups, size_t n_groups)
{
    Account *account = g_atomic_rc_box_new(Account);

    *account = (Account){g_strdup(name), uid, gid, n_groups, g_new(gid_t, n_groups + 1)};
    for (size_t i = 0; i < n_groups; i++)
        account->groups[i] = groups[i];
    return account;
}

Account *account_ref(const Account *account)
{
    return g_atomic_rc_box_acquire((Account *)account);
}

static void account_clear(void *data)
{
    Account *account = data;

    g_free(account->name);
    g_free(account->groups);
}

void account_unref(Account *account)
{
    if (account != NULL)
        g_atomic_rc_box_release_full(account, account_clear);
}

static Account *account_from_entry(const struct passwd *entry, GError **error)
{
    gid_t groups[ACCOUNT_MAX_GROUPS];
    int n_groups = ACCOUNT_MAX_GROUPS;

    if (getgrouplist(entry->pw_name, entry->pw_gid, groups, &n_groups) < 0) {
        error_format(error, NODE_ERROR_LIMIT, "user %s is in more than %d groups", entry->pw_name,
                     ACCOUNT_MAX_GROUPS);
        return NULL;
    }
    return account_new(entry->pw_name, entry->pw_uid, entry->pw_gid, groups, (size_t)n_groups);
}

Account *account_from_name(const char *name, GError **error)
{
    char buffer[PASSWD_BUFFER_SIZE];
    struct passwd entry, *found = NULL;
    int code = getpwnam_r(name, &entry, buffer, sizeof buffer, &found);

    if (found != NULL)
        return account_from_entry(found, error);
    if (code == 0 || code == ENOENT)
        error_format(error, NODE_ERROR_NOT_FOUND, "User %s not found", name);
    else
        error_format(error, NODE_ERROR_UNAVAILABLE, "cannot look up user %s: %s", name, g_strerror(code));
    return NULL;
}

Account *account_from_uid(uid_t uid, gid_t gid)
{
    char buffer[PASSWD_BUFFER_SIZE];
    struct passwd entry, *found = NULL;

    getpwuid_r(uid, &entry, buffer, sizeof buffer, &found);
    Account *account = found == NULL ? NULL : account_from_entry(found, NULL);

    if (account != NULL)
        return account;
    g_autofree char *name = found == NULL ? g_strdup_printf("%u", uid) : g_strdup(found->pw_name);

    return account_new(name, uid, gid, &gid, 1);
}

Account *account_of_node(const Conf *conf, GError **error)
{
    const char *name = conf_get(conf, NODE_USER, NULL);
    g_autoptr(GError) cause = NULL;

    if (name == NULL && geteuid() == 0) {
        conf_reject(conf, NODE_USER, error,
                    "must be set when the node runs as root: name the account that containers run as, "
                    "usually the one that ran the stock NodeManager");
        return NULL;
    }
    /* The caller may have no passwd entry, and is then known by its number. */
    g_autoptr(Account) caller = account_from_uid(geteuid(), getegid());

    if (name == NULL || strcmp(name, caller->name) == 0)
        return g_steal_pointer(&caller);
    Account *account = account_from_name(name, &cause);

    if (account == NULL)
        conf_reject(conf, NODE_USER, error, "%s", cause->message);
    return account;
}

bool account_uses_linux_executor(const Conf *conf)
{
    return g_str_has_suffix(conf_get(conf, "yarn.nodemanager.container-executor.class", ""),
                            ".LinuxContainerExecutor");
}

bool account_name_is_safe(const char *name)
{
    if (name[0] == '\0' || strlen(name) > NAME_MAX || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return false;
    for (const char *c = name; *c != '\0'; c++) {
        if (*c == '/' || g_ascii_iscntrl(*c))
            return false;
    }
    return true;
}

typedef struct {
    guint64 min_uid;
    GStrv banned, allowed;
    GHashTable *keys; /* those seen so far, in lower case */
} Rules;

static void rules_clear(Rules *rules)
{
    g_strfreev(rules->banned);
    g_strfreev(rules->allowed);
    g_clear_pointer(&rules->keys, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rules, rules_clear)

static void set_names(GStrv *names, const char *list)
{
    g_strfreev(*names);
    *names = g_strsplit(list, ",", -1);
    for (char **name = *names; *name != NULL; name++)
        g_strstrip(*name);
}

static bool parse_names(const char *key, const char *list, GStrv *names, GError **error)
{
    if (strpbrk(list, "\"';") != NULL)
        return error_set(error, NODE_ERROR_INVALID, "%s: write the names without quotes, with commas between",
                         key);
    set_names(names, list);
    return true;
}

static bool parse_rule(char *line, Rules *rules, GError **error)
{
    char *equals = strchr(line, '=');

    if (equals == NULL)
        return error_set(error, NODE_ERROR_INVALID, "expected KEY=VALUE");
    *equals = '\0';
    const char *key = g_strstrip(line), *value = g_strstrip(equals + 1);

    /* As in stock, the first line that gives a key a value counts. */
    if (*value == '\0' || !g_hash_table_add(rules->keys, g_ascii_strdown(key, -1)))
        return true;
    if (g_ascii_strcasecmp(key, "banned.users") == 0)
        return parse_names(key, value, &rules->banned, error);
    if (g_ascii_strcasecmp(key, "allowed.system.users") == 0)
        return parse_names(key, value, &rules->allowed, error);
    if (g_ascii_strcasecmp(key, "min.user.id") == 0 &&
        !g_ascii_string_to_unsigned(value, 10, 0, G_MAXUINT32, &rules->min_uid, NULL))
        return error_set(error, NODE_ERROR_INVALID, "min.user.id: \"%s\" is not a uid", value);
    return true;
}

static bool parse_rules(const char *path, const char *text, Rules *rules, GError **error)
{
    const char *start = text + (g_str_has_prefix(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
    g_auto(GStrv) lines = g_regex_split_simple("\r\n?|\n", start, G_REGEX_RAW, 0);
    bool in_section = false;

    for (size_t i = 0; lines[i] != NULL; i++) {
        /* A section, such as [docker], holds the indented lines that follow it. */
        bool is_indented = g_ascii_isspace(lines[i][0]);
        char *line = g_strstrip(g_strdelimit(lines[i], "#", '\0'));

        if (*line == '\0')
            continue;
        in_section = *line == '[' || (in_section && is_indented);
        if (!in_section && !parse_rule(line, rules, error)) {
            g_prefix_error(error, "%s:%zu: ", path, i + 1);
            return false;
        }
    }
    /* A file that was emptied by accident must not lift its bans. */
    return g_hash_table_size(rules->keys) > 0 ||
           error_set(error, NODE_ERROR_INVALID, "%s sets nothing (it needs a line such as min.user.id=1000)",
                     path);
}

static bool read_rules(const Conf *conf, Rules *rules, GError **error)
{
    const char *configured = conf_get(conf, "nmd.container-executor-cfg", NULL);
    g_autofree char *path = configured != NULL
                                ? g_strdup(configured)
                                : g_build_filename(conf_get_dir(conf), "container-executor.cfg", NULL);
    g_autofree char *text = NULL;
    size_t size = 0;
    struct stat status;

    if (stat(path, &status) != 0)
        return error_set_errno(
            error, "the LinuxContainerExecutor needs %s (or set nmd.container-executor-cfg)", path);
    if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
        return error_set(error, NODE_ERROR_DENIED, "%s must belong to root, and be writable by nobody else",
                         path);
    if (!g_file_get_contents(path, &text, &size, error))
        return false;
    if (strlen(text) != size)
        return error_set(error, NODE_ERROR_INVALID, "%s holds NUL bytes (save it as UTF-8)", path);
    rules->keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    rules->min_uid = DEFAULT_MIN_UID;
    set_names(&rules->banned, "yarn,mapred,hdfs,bin");
    set_names(&rules->allowed, "");
    return parse_rules(path, text, rules, error);
}

bool account_check_rules(const Conf *conf, GError **error)
{
    g_auto(Rules) rules = {};

    return read_rules(conf, &rules, error);
}

static bool is_allowed(const Conf *conf, const Account *account, GError **error)
{
    g_auto(Rules) rules = {};

    if (account->uid == 0)
        return error_set(error, NODE_ERROR_DENIED, "Running as root is not allowed");
    if (!read_rules(conf, &rules, error))
        return false;
    if (account->uid < rules.min_uid && !g_strv_contains((const char *const *)rules.allowed, account->name))
        return error_set(error, NODE_ERROR_DENIED,
                         "Requested user %s is not whitelisted and has id %u, which is below the minimum "
                         "allowed %" G_GUINT64_FORMAT,
                         account->name, account->uid, rules.min_uid);
    if (g_strv_contains((const char *const *)rules.banned, account->name))
        return error_set(error, NODE_ERROR_DENIED, "Requested user %s is banned", account->name);
    if (strcmp(account->name, conf_get(conf, "locfs.user", "")) == 0)
        return error_set(error, NODE_ERROR_DENIED, "Requested user %s is locfs.user, which owns the cache",
                         account->name);
    return true;
}

static bool check_pattern(const Conf *conf, const char *submitter, GError **error)
{
    const char *pattern =
        conf_get(conf, NONSECURE "user-pattern", "^[_.A-Za-z0-9][-@_.A-Za-z0-9]{0,255}?[$]?$");
    g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", pattern);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GRegex) regex = g_regex_new(whole, 0, 0, &cause);

    if (regex == NULL)
        return conf_reject(conf, NONSECURE "user-pattern", error, "%s", cause->message);
    return g_regex_match(regex, submitter, 0, NULL) ||
           error_set(error, NODE_ERROR_DENIED, "Invalid user name '%s', it must match '%s'", submitter,
                     pattern);
}

Account *account_of_submitter(const Conf *conf, const char *submitter, GError **error)
{
    if (!account_uses_linux_executor(conf))
        return account_of_node(conf, error);
    bool is_secure =
        g_ascii_strcasecmp(conf_get(conf, "hadoop.security.authentication", "simple"), "simple") != 0;
    bool as_submitter = is_secure || !conf_get_bool(conf, NONSECURE "limit-users", true);

    if (!is_secure && !check_pattern(conf, submitter, error))
        return NULL;
    g_autoptr(Account) account =
        account_from_name(as_submitter ? submitter : conf_get(conf, NONSECURE "local-user", "nobody"), error);

    return account != NULL && is_allowed(conf, account, error) ? g_steal_pointer(&account) : NULL;
}
