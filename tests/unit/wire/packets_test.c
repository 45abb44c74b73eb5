#include "common/fd.h"
#include "proto/hdfs/packets.h"
#include "tests/unit/wire/check.h"
#include <sys/mman.h>

enum {
    CHUNK = 16,
    PACKET = 3 * CHUNK,
    BLOCK = 2 * PACKET + 20,
};

static void put_packet(GByteArray *out, const uint8_t *block, size_t offset, size_t size)
{
    Hdfs__PacketHeader header = HDFS__PACKET_HEADER__INIT;

    header.offset_in_block = (int64_t)offset;
    header.data_len = (int32_t)size;
    g_autoptr(GBytes) packed = proto_pack(&header.base);
    writable_put_u32(out, (uint32_t)(4 + 4 * ((size + CHUNK - 1) / CHUNK) + size));
    writable_put_u16(out, (uint16_t)g_bytes_get_size(packed));
    g_byte_array_append(out, g_bytes_get_data(packed, NULL), (guint)g_bytes_get_size(packed));
    for (size_t at = 0; at < size; at += CHUNK)
        writable_put_u32(out, datanode_checksum(HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32C, block + offset + at,
                                                MIN(CHUNK, size - at)));
    g_byte_array_append(out, block + offset, (guint)size);
}

static GByteArray *make_packets(GBytes *block)
{
    GByteArray *wire = g_byte_array_new();

    for (size_t offset = 0; offset < BLOCK; offset += PACKET)
        put_packet(wire, g_bytes_get_data(block, NULL), offset, MIN(PACKET, BLOCK - offset));
    return wire;
}

/* Whatever the outcome, only the block's own bytes may arrive. Returns how many did. */
static size_t receive(const GByteArray *wire, GBytes *block, size_t offset, size_t length)
{
    Hdfs__Checksum checksum = {.type = HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32C, .bytes_per_checksum = CHUNK};
    int fd = memfd_create("packets", MFD_CLOEXEC);
    g_autoptr(Stream) stream = stream_new(fd, 0, NULL);
    g_autoptr(GByteArray) received = g_byte_array_new();

    assert_true(fd_write_at(fd, wire->data, wire->len, 0));
    bool done = packets_receive(stream, &(Hdfs__ReadOpChecksumInfo){.checksum = &checksum}, offset, length,
                                &(Sink){sink_append_to_array, received}, NULL);
    assert_int_equal(done, received->len == length);
    assert_memory_equal(received->data, slice_of_bytes(block).data + offset, received->len);
    return received->len;
}

static void checksums_are_the_standard_ones(void **)
{
    assert_int_equal(datanode_checksum(HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32, "123456789", 9), 0xCBF43926);
    assert_int_equal(datanode_checksum(HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32C, "123456789", 9), 0xE3069283);
}

static void range_is_trimmed_at_both_ends(void **)
{
    g_autoptr(GBytes) block = random_bytes(BLOCK, 1);
    g_autoptr(GByteArray) wire = make_packets(block);

    for (size_t offset = 0; offset < CHUNK; offset += 5)
        for (size_t length = 1; offset + length <= BLOCK; length++)
            assert_int_equal(receive(wire, block, offset, length), length);
}

static void no_flipped_bit_gives_other_bytes(void **)
{
    g_autoptr(GBytes) block = random_bytes(BLOCK, 2);
    g_autoptr(GByteArray) wire = make_packets(block);
    size_t refused = 0;

    for (guint i = 0; i < wire->len; i++) {
        wire->data[i] ^= 1;
        refused += receive(wire, block, 0, BLOCK) < BLOCK;
        wire->data[i] ^= 1;
    }
    assert_true(refused > BLOCK);
}

static void packets_before_a_cut_are_kept(void **)
{
    g_autoptr(GBytes) block = random_bytes(BLOCK, 3);
    g_autoptr(GByteArray) wire = make_packets(block);

    g_byte_array_set_size(wire, wire->len - 1);
    assert_int_equal(receive(wire, block, 0, BLOCK), 2 * PACKET);
}

static void repeated_packet_is_refused(void **)
{
    g_autoptr(GBytes) block = random_bytes(BLOCK, 4);
    g_autoptr(GByteArray) wire = g_byte_array_new();

    put_packet(wire, g_bytes_get_data(block, NULL), 0, PACKET);
    put_packet(wire, g_bytes_get_data(block, NULL), 0, PACKET);
    assert_int_equal(receive(wire, block, 0, 2 * PACKET), PACKET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksums_are_the_standard_ones),  cmocka_unit_test(range_is_trimmed_at_both_ends),
        cmocka_unit_test(no_flipped_bit_gives_other_bytes), cmocka_unit_test(packets_before_a_cut_are_kept),
        cmocka_unit_test(repeated_packet_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
