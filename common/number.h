#pragma once
#include <glib.h>
#include <stdint.h>

/* In decimal. A long listing would spend a tenth of its time in printf. */
void number_append(GString *out, uint64_t number);
