/* A container's log files, read with the caller's rights. */
#pragma once
#include <glib.h>
#include <sys/stat.h>

constexpr int64_t LOG_FILE_FOLLOW_US = 100 * G_TIME_SPAN_MILLISECOND;

/* Opens <log dir>/<application>/<container>/<name>. Returns -1 without an error if that is missing, or is
 * anything but a plain file. */
int log_file_open(const char *path, struct stat *status, GError **error);

/* Copies what the file has from *offset on, and advances it. */
bool log_file_copy(int fd, const struct stat *status, off_t *offset, int out_fd, GError **error);
