#include "nmd/web/principal.h"
#include "common/error.h"
#include <string.h>

/* DEFAULT, or RULE:[components:format](filter)s/from/to/g/L with its last four parts optional. */
#define RULE_SYNTAX                                              \
    "\\G\\s*(?:DEFAULT|RULE:\\[(?<count>\\d+):(?<format>[^]]*)]" \
    "(?:\\((?<filter>[^)]*)\\))?(?:s/(?<from>[^/]*)/(?<to>[^/]*)/(?<all>g)?)?)/?(?<lower>L)?\\s*"

/* NULL if the rule lacks that part. */
static char *get_part(const GMatchInfo *rule, const char *name)
{
    int start = -1;

    return g_match_info_fetch_named_pos(rule, name, &start, NULL) && start >= 0
               ? g_match_info_fetch_named(rule, name)
               : NULL;
}

/* Replaces $0 to $9 with `values`, and honours Java's backslash. */
static void append_template(GString *out, const char *template, char **values)
{
    for (const char *c = template; *c != '\0'; c++) {
        if (*c == '$' && g_ascii_isdigit(c[1])) {
            unsigned number = (unsigned)(*++c - '0');
            g_string_append(out, number < g_strv_length(values) ? values[number] : "");
        } else {
            c += *c == '\\' && c[1] != '\0';
            g_string_append_c(out, *c);
        }
    }
}

typedef struct {
    const char *template;
    bool all;
} Replacement;

static gboolean replace(const GMatchInfo *match, GString *out, void *data)
{
    const Replacement *replacement = data;
    g_auto(GStrv) groups = g_match_info_fetch_all(match);

    append_template(out, replacement->template, groups);
    return !replacement->all;
}

/* `parts` is the realm, then the components. NULL if the rule does not apply. */
static char *apply(const GMatchInfo *rule, const char *default_realm, char **parts)
{
    g_autofree char *count = get_part(rule, "count"), *format = get_part(rule, "format");
    g_autofree char *filter = get_part(rule, "filter"), *from = get_part(rule, "from");
    g_autofree char *to = get_part(rule, "to"), *all = get_part(rule, "all");
    g_autoptr(GString) base = g_string_new(NULL);

    if (count == NULL)
        return g_strcmp0(parts[0], default_realm) == 0 ? g_strdup(parts[1]) : NULL;
    if (g_ascii_strtoull(count, NULL, 10) != g_strv_length(parts) - 1)
        return NULL;
    append_template(base, format, parts);
    g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", filter != NULL ? filter : ".*");
    if (!g_regex_match_simple(whole, base->str, 0, 0))
        return NULL;
    if (from == NULL)
        return g_strdup(base->str);

    g_autoptr(GRegex) regex = g_regex_new(from, 0, 0, NULL);
    Replacement replacement = {.template = to, .all = all != NULL};
    return regex != NULL ? g_regex_replace_eval(regex, base->str, -1, 0, 0, replace, &replacement, NULL)
                         : NULL;
}

static bool part_compiles(const GMatchInfo *rule, const char *name)
{
    g_autofree char *pattern = get_part(rule, name);
    g_autoptr(GRegex) regex = g_regex_new(pattern != NULL ? pattern : "", 0, 0, NULL);

    return regex != NULL;
}

bool nm_principal_check_rules(const char *rules, GError **error)
{
    g_autoptr(GRegex) syntax = g_regex_new(RULE_SYNTAX, 0, 0, NULL);
    g_autoptr(GMatchInfo) rule = NULL;
    int end = 0;

    for (g_regex_match(syntax, rules, 0, &rule);
         g_match_info_matches(rule) && part_compiles(rule, "filter") && part_compiles(rule, "from");
         g_match_info_next(rule, NULL))
        g_match_info_fetch_pos(rule, 0, NULL, &end);
    return rules[end] == '\0' ||
           error_set(error, NODE_ERROR_INVALID, "invalid rule at \"%.60s\"", rules + end);
}

char *nm_principal_get_user(const char *rules, const char *default_realm, const char *principal,
                            GError **error)
{
    g_autoptr(GRegex) syntax = g_regex_new(RULE_SYNTAX, 0, 0, NULL);
    g_autoptr(GRegex) form = g_regex_new("\\A([^/@\\\\]+)(?:/([^/@\\\\]+))?@([^/@]+)\\z", 0, 0, NULL);
    g_autoptr(GMatchInfo) rule = NULL, name = NULL;

    if (g_utf8_validate(principal, -1, NULL) && g_regex_match(form, principal, 0, &name)) {
        g_auto(GStrv) groups = g_match_info_fetch_all(name);
        char *parts[] = {groups[3], groups[1], *groups[2] != '\0' ? groups[2] : NULL, NULL};
        for (g_regex_match(syntax, rules, 0, &rule); g_match_info_matches(rule);
             g_match_info_next(rule, NULL)) {
            g_autofree char *user = apply(rule, default_realm, parts), *lower = get_part(rule, "lower");
            if (user == NULL)
                continue;
            if (*user == '\0' || strpbrk(user, "/@") != NULL)
                break;
            return lower != NULL ? g_ascii_strdown(user, -1) : g_steal_pointer(&user);
        }
    }
    error_format(error, NODE_ERROR_DENIED, "no rule of hadoop.security.auth_to_local makes a user name of %s",
                 principal);
    return NULL;
}
