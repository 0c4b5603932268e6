/* Secret random bits from the kernel. Any thread. */
#pragma once

#include <stdint.h>

uint64_t entropy_draw(void);
