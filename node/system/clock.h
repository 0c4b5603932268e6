/* The process's clocks, each read afresh. Any thread. */
#pragma once

#include <stdint.h>

/* CLOCK_BOOTTIME, which also runs while the machine sleeps: the clock of workers and leases. */
uint64_t clock_now_ms(void);
uint64_t clock_now_ns(void);

/* Since 1970. */
uint64_t clock_wall_us(void);
