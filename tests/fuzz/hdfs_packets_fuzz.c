/* Reads the input as a DataNode's answer to a read: the response, then packets. */
#include "proto/hdfs/packets.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint64_t offset = 3;
    const uint64_t length = 40;
    g_autoptr(Stream) stream = stream_new(fuzz_open_file(data, size), 0, NULL);
    g_autoptr(Hdfs__BlockOpResponse) response =
        stream_read_message(stream, &hdfs__block_op_response__descriptor, NULL);
    g_autoptr(GByteArray) received = g_byte_array_new();

    if (response == NULL)
        return 0;
    bool done = packets_receive(stream, response->read_op_checksum_info, offset, length,
                                &(Sink){sink_append_to_array, received}, NULL);
    g_assert(done ? received->len == length : received->len < length);
    if (done)
        packets_finish(stream);
    return 0;
}
