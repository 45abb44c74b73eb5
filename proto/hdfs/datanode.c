#include "proto/hdfs/datanode.h"
#include "common/error.h"
#include "proto/hdfs/state.h"
#include "proto/hdfs/transfer_sasl.h"
#include <isa-l/crc.h>
#include <string.h>

enum {
    TRANSFER_VERSION = 28
};

Stream *datanode_connect(NameNode *namenode, const Caller *caller, const Hdfs__DatanodeID *datanode,
                         const Rpc__Token *block_token, Cancel *cancel, GError **error)
{
    const Hdfs *hdfs = namenode->hdfs;
    uint16_t port = (uint16_t)datanode->xfer_port;
    g_autoptr(Stream) stream = stream_connect(hdfs->use_host_names ? datanode->host_name : datanode->ip_addr,
                                              port, hdfs->socket_timeout_ms, cancel, error);

    if (stream == NULL || !transfer_sasl_secure(stream, namenode, caller, port, block_token, cancel, error))
        return NULL;
    return g_steal_pointer(&stream);
}

Hdfs__BlockOpResponse *datanode_request(Stream *stream, uint8_t op, const ProtobufCMessage *request,
                                        char **bad_link, GError **error)
{
    g_autoptr(GByteArray) out = g_byte_array_new();

    writable_put_u16(out, TRANSFER_VERSION);
    g_byte_array_append(out, &op, 1);
    frame_put_message(out, request);
    if (!stream_write(stream, out->data, out->len, error))
        return NULL;

    g_autoptr(Hdfs__BlockOpResponse) response =
        stream_read_message(stream, &hdfs__block_op_response__descriptor, error);
    if (response == NULL || response->status == HDFS__STATUS__SUCCESS)
        return g_steal_pointer(&response);

    if (bad_link != NULL && response->first_bad_link != NULL && *response->first_bad_link != '\0')
        *bad_link = g_strdup(response->first_bad_link);
    if (response->status == HDFS__STATUS__ERROR_ACCESS_TOKEN)
        error_format(error, NODE_ERROR_DENIED, "the block token was refused");
    else if (response->message != NULL)
        error_format(error, NODE_ERROR_FAILED, "%.*s", (int)MIN(strcspn(response->message, "\n"), 300),
                     response->message);
    else
        error_format(error, NODE_ERROR_FAILED, "refused with status %d", (int)response->status);
    return NULL;
}

uint32_t datanode_checksum(Hdfs__ChecksumType type, const void *chunk, size_t size)
{
    if (type == HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32)
        return crc32_gzip_refl(0, chunk, size);
    return ~crc32_iscsi((unsigned char *)chunk, (int)size, UINT32_MAX);
}
