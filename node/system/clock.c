#include "node/system/clock.h"

#include "base/check.h"

#include <time.h>

static uint64_t read_clock_ns(clockid_t clock) {
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t clock_now_ns(void) {
    return read_clock_ns(CLOCK_BOOTTIME);
}

uint64_t clock_now_ms(void) {
    return clock_now_ns() / 1000000;
}

uint64_t clock_wall_us(void) {
    return read_clock_ns(CLOCK_REALTIME) / 1000;
}
