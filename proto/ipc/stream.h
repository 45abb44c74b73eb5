/* A blocking TCP connection whose every wait has a deadline and can be cancelled. One thread at a time.
 * After any failure it can only be freed. A reset or an early end is NODE_ERROR_UNAVAILABLE. */
#pragma once
#include "common/cancel.h"
#include "proto/ipc/frame.h"
#include "proto/ipc/sasl.h"

typedef struct Stream Stream;

/* The limits apply to later calls too. */
Stream *stream_connect(const char *host, uint16_t port, int timeout_ms, Cancel *cancel, GError **error);
/* Takes a non-blocking descriptor. */
Stream *stream_new(int fd, int timeout_ms, Cancel *cancel);
void stream_free(Stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_free)

/* timeout_ms bounds each single read or write as a whole. Keeps a reference to `cancel`. */
void stream_set_limits(Stream *stream, int timeout_ms, Cancel *cancel);

/* Both transfer all `size` bytes. Writes are not buffered. */
bool stream_read(Stream *stream, void *buffer, size_t size, GError **error);
bool stream_write(Stream *stream, const void *buffer, size_t size, GError **error);

/* One protobuf message after its length as a varint. Reading takes up to 1 MiB. */
void *stream_read_message(Stream *stream, const ProtobufCMessageDescriptor *type, GError **error);
bool stream_write_message(Stream *stream, const ProtobufCMessage *message, GError **error);

/* Whether the peer has sent something unread, or has closed. Does not wait. */
bool stream_has_input(Stream *stream);

/* From here on, data travels in SASL tokens, each after its length as a u32. Takes the session. */
void stream_start_wrapping(Stream *stream, SaslSession *session);
/* From here on, data is encrypted with AES-CTR. */
bool stream_start_cipher(Stream *stream, Slice read_key, Slice read_iv, Slice write_key, Slice write_iv,
                         GError **error);
