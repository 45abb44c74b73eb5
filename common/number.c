#include "common/number.h"

void number_append(GString *out, uint64_t number)
{
    char digits[20];
    size_t start = sizeof digits;

    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number != 0);
    g_string_append_len(out, digits + start, (gssize)(sizeof digits - start));
}
