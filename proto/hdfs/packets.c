#include "proto/hdfs/packets.h"
#include "common/error.h"

enum {
    MAX_PAYLOAD = 16 << 20,
    MAX_HEADER = 256,
    SUM_SIZE = 4,
};

PROTO_AUTOPTR(Hdfs__PacketHeader)

typedef struct {
    uint64_t offset;
    size_t data_size, sums_size;
    bool is_last;
} Packet;

typedef struct {
    Stream *stream;
    const Hdfs__Checksum *checksum;
    GByteArray *sums;
    GByteArray *data;  /* verified bytes, which end at `position` */
    uint64_t position; /* in the block */
} Receiver;

static bool read_header(Stream *stream, Packet *packet, GError **error)
{
    uint8_t bytes[MAX_HEADER];
    Slice lengths = {bytes, sizeof(uint32_t) + sizeof(uint16_t)};
    uint32_t payload_size;
    uint16_t header_size;

    if (!stream_read(stream, bytes, lengths.size, error))
        return false;
    writable_get_u32(&lengths, &payload_size);
    writable_get_u16(&lengths, &header_size);
    if (payload_size < sizeof payload_size || payload_size > MAX_PAYLOAD || header_size > sizeof bytes)
        return error_set(error, NODE_ERROR_CORRUPT, "a packet has impossible lengths");
    payload_size -= sizeof payload_size;
    if (!stream_read(stream, bytes, header_size, error))
        return false;

    g_autoptr(Hdfs__PacketHeader) header = hdfs__packet_header__unpack(NULL, header_size, bytes);
    if (header == NULL || (uint32_t)header->data_len > payload_size)
        return error_set(error, NODE_ERROR_CORRUPT, "a packet has a malformed header");
    *packet = (Packet){.offset = (uint64_t)header->offset_in_block,
                       .data_size = (size_t)header->data_len,
                       .sums_size = payload_size - (size_t)header->data_len,
                       .is_last = header->last_packet_in_block};
    return true;
}

static size_t count_sums(const Hdfs__Checksum *checksum, size_t data_size)
{
    if (checksum->type == HDFS__CHECKSUM_TYPE__CHECKSUM_NULL)
        return 0;
    return (data_size + checksum->bytes_per_checksum - 1) / checksum->bytes_per_checksum;
}

static bool verify(const Receiver *receiver, const uint8_t *data, size_t size, GError **error)
{
    size_t chunk_size = receiver->checksum->bytes_per_checksum;
    Slice sums = {receiver->sums->data, receiver->sums->len};
    uint32_t sum;

    for (size_t at = 0; writable_get_u32(&sums, &sum); at += chunk_size)
        if (datanode_checksum(receiver->checksum->type, data + at, MIN(chunk_size, size - at)) != sum)
            return error_set(error, NODE_ERROR_CORRUPT,
                             "checksum error at byte %" G_GUINT64_FORMAT " of the block",
                             receiver->position + at);
    return true;
}

static bool receive_packet(Receiver *receiver, GError **error)
{
    guint start = receiver->data->len;
    Packet packet = {};

    if (!read_header(receiver->stream, &packet, error))
        return false;
    if (packet.data_size == 0)
        return error_set(error, NODE_ERROR_CORRUPT, "the replica is shorter than its block");
    if (packet.offset != receiver->position ||
        packet.sums_size != SUM_SIZE * count_sums(receiver->checksum, packet.data_size))
        return error_set(error, NODE_ERROR_CORRUPT, "a packet is out of sequence or lacks checksums");

    g_byte_array_set_size(receiver->sums, (guint)packet.sums_size);
    g_byte_array_set_size(receiver->data, start + (guint)packet.data_size);
    uint8_t *data = receiver->data->data + start;
    if (!stream_read(receiver->stream, receiver->sums->data, packet.sums_size, error) ||
        !stream_read(receiver->stream, data, packet.data_size, error) ||
        !verify(receiver, data, packet.data_size, error)) {
        g_byte_array_set_size(receiver->data, start);
        return false;
    }
    receiver->position += packet.data_size;
    return true;
}

/* Whole chunks arrive, so the data can begin before the range and end after it. */
static bool deliver(Receiver *receiver, uint64_t offset, uint64_t end, Sink *sink, GError **error)
{
    uint64_t first = receiver->position - receiver->data->len;
    uint64_t from = MAX(first, offset);
    uint64_t to = MIN(receiver->position, end);
    bool taken = from >= to || sink_write(sink, receiver->data->data + (from - first), to - from, error);

    g_byte_array_set_size(receiver->data, 0);
    return taken;
}

bool packets_receive(Stream *stream, const Hdfs__ReadOpChecksumInfo *info, uint64_t offset, uint64_t length,
                     Sink *sink, GError **error)
{
    if (info == NULL || info->chunk_offset > offset || info->checksum->bytes_per_checksum == 0 ||
        (unsigned)info->checksum->type > HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32C)
        return error_set(error, NODE_ERROR_CORRUPT,
                         "the DataNode announced an impossible checksum or offset");

    g_autoptr(GByteArray) sums = g_byte_array_new();
    g_autoptr(GByteArray) data = g_byte_array_sized_new((guint)MIN(length, SINK_PIECE_SIZE));
    Receiver receiver = {stream, info->checksum, sums, data, info->chunk_offset};
    uint64_t end = offset + length;

    while (receiver.position < end) {
        g_autoptr(GError) failure = NULL;
        bool received = receive_packet(&receiver, &failure);

        if ((!received || data->len >= SINK_PIECE_SIZE || receiver.position >= end) &&
            !deliver(&receiver, offset, end, sink, error))
            return false;
        if (!received) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
    }
    return true;
}

bool packets_finish(Stream *stream)
{
    Hdfs__ClientReadStatus status = HDFS__CLIENT_READ_STATUS__INIT;
    Packet packet = {};

    status.status = HDFS__STATUS__CHECKSUM_OK;
    return read_header(stream, &packet, NULL) && packet.is_last && packet.data_size + packet.sums_size == 0 &&
           stream_write_message(stream, &status.base, NULL);
}
