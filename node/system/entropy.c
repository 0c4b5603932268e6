#include "node/system/entropy.h"

#include "base/check.h"

#include <uv.h>

uint64_t entropy_draw(void) {
    uint64_t bits = 0;
    CHECK(uv_random(NULL, NULL, &bits, sizeof bits, 0, NULL) == 0);
    return bits;
}
