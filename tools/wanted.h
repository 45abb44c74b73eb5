/* The options by which `run` and `fetch` ask for resources. */
#pragma once
#include "tools/session.h"

typedef struct {
    GStrv files, archives;
    char *visibility, *policy, *pattern, *timestamp, *user;

    /* Set by wanted_resolve. */
    GPtrArray *links; /* of Nmd__Link */
    ProtobufCBinaryData credentials;
} Wanted;

// clang-format off
#define WANTED_OPTIONS(wanted) \
    OPTION_LIST("file", &(wanted)->files, "A file or directory, as a URL or a path", "URL[#NAME]"), \
    OPTION_LIST("archive", &(wanted)->archives, "A zip, jar, tar, tar.gz or tgz to unpack", "URL[#NAME]"), \
    OPTION_TEXT("visibility", &(wanted)->visibility, "public, private (default) or application", "V"), \
    OPTION_TEXT("policy", &(wanted)->policy, "prefetch, on-demand or eager", "P"), \
    OPTION_TEXT("pattern", &(wanted)->pattern, "Keep each jar, and unpack the members that match", "REGEX"), \
    OPTION_TEXT("timestamp", &(wanted)->timestamp, "Fail unless the sources have this time", "MS"), \
    OPTION_TEXT("user", &(wanted)->user, "Act for this submitter (administrators only)", "NAME")
// clang-format on

/* `more_files` may be NULL. Also reads the tokens in $HADOOP_TOKEN_FILE_LOCATION. */
bool wanted_resolve(Wanted *wanted, char **more_files, GError **error);
void wanted_clear(Wanted *wanted);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Wanted, wanted_clear)
