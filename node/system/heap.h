/* How malloc keeps and returns memory. */
#pragma once

/* Before any thread starts. */
void heap_configure(void);

/* Any thread: gives free heap memory back to the system. It can take milliseconds. */
void heap_trim(void);
