/* Hadoop's configuration, read as Hadoop reads it. Immutable once loaded, so any thread may use it. */
#pragma once
#include <glib.h>
#include <stdint.h>

typedef struct Conf Conf;

/* Reads core-, hdfs-, mapred- and yarn-site.xml, hadoop-policy.xml and node-resources.xml in dir, or in
 * $HADOOP_CONF_DIR if dir is NULL. Any of them may be missing.
 * ${user.name} is nmd.user if that is set, so that every program derives the same paths. */
Conf *conf_load(const char *dir, GError **error);
/* Another file of conf's directory by itself, such as ssl-server.xml. A missing one sets no key. */
Conf *conf_load_file(const Conf *conf, const char *name, GError **error);
/* For tests: key, value, ..., NULL. */
Conf *conf_new_from_pairs(const char *first_key, ...);
void conf_free(Conf *conf);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Conf, conf_free)

const char *conf_get_dir(const Conf *conf);

/* Values come with variables expanded. Results are borrowed from conf. Defaults that other values refer to
 * or that several programs need (hadoop.tmp.dir, fs.defaultFS, local-dirs, log-dirs, recovery.dir) are built
 * in; for the rest the caller passes the fallback, which is taken literally. conf_get trims; conf_get_raw
 * does not. */
const char *conf_get(const Conf *conf, const char *key, const char *fallback);
const char *conf_get_raw(const Conf *conf, const char *key, const char *fallback);
bool conf_get_bool(const Conf *conf, const char *key, bool fallback);

/* "FILE:LINE" of the property that set key, or NULL if no file did. */
const char *conf_get_origin(const Conf *conf, const char *key);
bool conf_is_final(const Conf *conf, const char *key);

/* Comma-separated, trimmed, without empty items. Never NULL. */
GStrv conf_get_list(const Conf *conf, const char *key, const char *fallback);
/* The keys that start with prefix, sorted. Never NULL. */
GStrv conf_get_keys(const Conf *conf, const char *prefix);

/* *value holds the default on entry. A malformed or out-of-range value is an error as from conf_reject. */
bool conf_get_int(const Conf *conf, const char *key, int64_t min, int64_t max, int64_t *value,
                  GError **error);
bool conf_get_double(const Conf *conf, const char *key, double min, double max, double *value,
                     GError **error);
/* With an optional binary suffix: k, m, g, t, p or e. */
bool conf_get_bytes(const Conf *conf, const char *key, int64_t min, int64_t max, int64_t *value,
                    GError **error);
/* A bare number counts in units of unit_ms. */
bool conf_get_duration_ms(const Conf *conf, const char *key, int64_t unit_ms, int64_t *value_ms,
                          GError **error);

/* Sets NODE_ERROR_INVALID as "FILE:LINE: KEY: reason" and returns false. */
bool conf_reject(const Conf *conf, const char *key, GError **error, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* The forms behind conf_get_bytes and conf_get_duration_ms, for command lines. */
bool conf_parse_bytes(const char *text, int64_t *value);
bool conf_parse_duration_ms(const char *text, int64_t unit_ms, int64_t *value_ms);
