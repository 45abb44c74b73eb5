/* The getters of conf.h that turn a value's text into something else. */
#include "common/conf/conf.h"
#include <errno.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <string.h>

bool conf_get_bool(const Conf *conf, const char *key, bool fallback)
{
    return g_ascii_strcasecmp(conf_get(conf, key, ""), fallback ? "false" : "true") == 0 ? !fallback
                                                                                         : fallback;
}

GStrv conf_get_list(const Conf *conf, const char *key, const char *fallback)
{
    GStrv items = g_strsplit_set(conf_get(conf, key, fallback != NULL ? fallback : ""), ",\n", -1);
    size_t n_kept = 0;

    for (size_t i = 0; items[i] != NULL; i++) {
        if (*g_strstrip(items[i]) != '\0')
            items[n_kept++] = items[i];
        else
            g_free(items[i]);
    }
    items[n_kept] = NULL;
    return items;
}

/* Returns what follows the number, or NULL if there is none or it does not fit. */
static const char *parse_number(const char *text, unsigned base, int64_t *value)
{
    char *end = NULL;

    errno = 0;
    *value = g_ascii_strtoll(text, &end, base);
    return errno == 0 && end != text ? end : NULL;
}

static bool parse_int(const char *text, int64_t *value)
{
    bool hexadecimal = g_ascii_strncasecmp(text + (*text == '-'), "0x", 2) == 0;
    const char *rest = parse_number(text, hexadecimal ? 16 : 10, value);

    return rest != NULL && *rest == '\0';
}

bool conf_parse_bytes(const char *text, int64_t *value)
{
    static const char suffixes[] = "kmgtpe";
    const char *rest = parse_number(text, 10, value);

    if (rest == NULL || *rest == '\0')
        return rest != NULL;
    const char *suffix = strchr(suffixes, g_ascii_tolower(*rest));
    return suffix != NULL && rest[1] == '\0' &&
           !ckd_mul(value, *value, INT64_C(1) << (10 * (suffix - suffixes + 1)));
}

bool conf_parse_duration_ms(const char *text, int64_t unit_ms, int64_t *value_ms)
{
    const struct {
        const char *suffix;
        int64_t times, per;
    } units[] = {{"", unit_ms, 1}, {"ns", 1, 1000000}, {"us", 1, 1000},   {"ms", 1, 1},
                 {"s", 1000, 1},   {"m", 60000, 1},    {"h", 3600000, 1}, {"d", 86400000, 1}};
    int64_t number = 0;
    const char *rest = parse_number(text, 10, &number);

    for (size_t i = 0; rest != NULL && i < G_N_ELEMENTS(units); i++) {
        if (g_ascii_strcasecmp(rest, units[i].suffix) == 0)
            return !ckd_mul(value_ms, number / units[i].per, units[i].times);
    }
    return false;
}

static bool get_whole(const Conf *conf, const char *key, bool (*parse)(const char *, int64_t *),
                      const char *form, int64_t min, int64_t max, int64_t *value, GError **error)
{
    const char *text = conf_get(conf, key, NULL);
    int64_t parsed = 0;

    if (text == NULL)
        return true;
    if (!parse(text, &parsed))
        return conf_reject(conf, key, error, "\"%s\" is not %s", text, form);
    if (parsed < min || parsed > max)
        return conf_reject(conf, key, error, "%s is out of range: the %s is %" PRId64, text,
                           parsed < min ? "minimum" : "maximum", parsed < min ? min : max);
    *value = parsed;
    return true;
}

bool conf_get_int(const Conf *conf, const char *key, int64_t min, int64_t max, int64_t *value, GError **error)
{
    return get_whole(conf, key, parse_int, "a whole number", min, max, value, error);
}

bool conf_get_bytes(const Conf *conf, const char *key, int64_t min, int64_t max, int64_t *value,
                    GError **error)
{
    return get_whole(conf, key, conf_parse_bytes, "a size such as 4096, 64k or 2g", min, max, value, error);
}

bool conf_get_double(const Conf *conf, const char *key, double min, double max, double *value, GError **error)
{
    const char *text = conf_get(conf, key, NULL);
    char *end = NULL;

    if (text == NULL)
        return true;
    double parsed = g_ascii_strtod(text, &end);
    /* Java allows a type suffix, and Hadoop's own defaults use it. */
    if (end == text || (*end != '\0' && (strchr("fFdD", *end) == NULL || end[1] != '\0')))
        return conf_reject(conf, key, error, "\"%s\" is not a number", text);
    if (!(parsed >= min && parsed <= max))
        return conf_reject(conf, key, error, "%s is not between %g and %g", text, min, max);
    *value = parsed;
    return true;
}

bool conf_get_duration_ms(const Conf *conf, const char *key, int64_t unit_ms, int64_t *value_ms,
                          GError **error)
{
    const char *text = conf_get(conf, key, NULL);
    int64_t parsed = 0;

    if (text == NULL)
        return true;
    if (!conf_parse_duration_ms(text, unit_ms, &parsed))
        return conf_reject(conf, key, error, "\"%s\" is not a duration such as 500ms, 30s, 10m or 2h", text);
    *value_ms = parsed;
    return true;
}
