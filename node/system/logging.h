/* The process's log: standard error, or syslog once a daemon has left its terminal. */
#pragma once

#include "base/log.h"

/* Any thread may use it. */
struct logger logging_logger(void);

/* From 2 up, as with -vv, debugging lines are written too. Any thread. */
void logging_set_verbosity(uint32_t verbosity);
uint32_t logging_verbosity(void);

/* Any thread. Later lines go to syslog. */
void logging_use_syslog(void);

/* While no other thread runs. `listener` also gets every line but debugging ones; zero it to stop.
 */
void logging_set_listener(struct logger listener);
