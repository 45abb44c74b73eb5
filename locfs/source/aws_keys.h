/* The keys that sign requests to S3, found as fs.s3a.aws.credentials.provider says. Thread-safe. */
#pragma once
#include "locfs/source/backend.h"

/* `id` is NULL for anonymous access, and `session_token` unless the keys are temporary. */
typedef struct {
    char *id, *secret, *session_token;
} AwsKeys;

void aws_keys_clear(AwsKeys *keys);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AwsKeys, aws_keys_clear)

/* Keeps the machine's temporary keys until they near their end. */
AwsKeyCache *aws_key_cache_new(void);
void aws_key_cache_free(AwsKeyCache *cache);

bool aws_keys_find(Visit *visit, AwsKeys *keys, GError **error);

/* fs.s3a.bucket.<the visit's bucket>.<name>, else fs.s3a.<name>. An empty value counts as unset. Borrowed. */
const char *aws_get_setting(const Visit *visit, const char *name, const char *fallback);
