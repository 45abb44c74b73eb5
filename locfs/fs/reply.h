/* Replies that carry file data. For any thread. */
#pragma once
#include <fuse_lowlevel.h>

/* The calling thread's buffer, of at least that size and valid until its next call here. */
char *reply_get_buffer(size_t size);

/* Replies with exactly that range of a file. If the file cannot give it, sends nothing and fails with errno
 * set: the kernel would take a short reply for the end of the file, and a job could swallow an error. */
bool reply_from_file(fuse_req_t request, int fd, uint64_t offset, size_t size, bool may_splice);
