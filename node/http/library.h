/* libmicrohttpd, which is loaded at its first use. It brings GnuTLS and seven more libraries, and
 * initialises them as it loads. That is nearly 3 MB, which a process that serves no HTTP is spared.
 */
#pragma once

#include "node/system/failure.h"

#include <microhttpd.h>

#define HTTP_LIBRARY_FUNCTIONS(X)                                                                  \
    X(add_response_header)                                                                         \
    X(create_response_from_buffer)                                                                 \
    X(destroy_response)                                                                            \
    X(get_connection_info)                                                                         \
    X(lookup_connection_value)                                                                     \
    X(queue_response)                                                                              \
    X(start_daemon)                                                                                \
    X(stop_daemon)

/* Its functions, without their prefix. */
extern struct http_library {
#define DECLARE(name) __typeof__(MHD_##name) *(name);
    HTTP_LIBRARY_FUNCTIONS(DECLARE)
#undef DECLARE
} mhd;

/* Fills `mhd`, unless that has been done. Only the main thread may call. */
bool http_library_load(struct failure *failure);
