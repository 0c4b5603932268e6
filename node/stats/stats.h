/* A node's numbers. One table feeds `stats`, `stats cluster`, the metrics and the manual. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

/* Counters count clients' requests at the node that received them, and never internal traffic. */
#define STAT_TABLE(X)                                                                              \
    X(UPTIME, uptime, GAUGE, "Seconds since the node started, from 1")                             \
    X(THREADS, threads, GAUGE, "Worker threads")                                                   \
    X(MAX_CONNECTIONS, max_connections, GAUGE, "Client connections allowed at once")               \
    X(CURR_CONNECTIONS, curr_connections, GAUGE, "Open client connections")                        \
    X(TOTAL_CONNECTIONS, total_connections, COUNTER, "Client connections accepted")                \
    X(REJECTED_CONNECTIONS, rejected_connections, COUNTER, "Connections refused at the limit")     \
    X(IDLE_KICKS, idle_kicks, COUNTER, "Connections closed for being idle")                        \
    X(STALLED_KICKS, stalled_kicks, COUNTER, "Connections closed to free buffer memory")           \
    X(CONN_YIELDS, conn_yields, COUNTER, "Times that a busy connection gave way to the others")    \
    X(BUFFERED_BYTES, buffered_bytes, GAUGE, "Bytes of requests and replies held for clients")     \
    X(BYTES_READ, bytes_read, COUNTER, "Bytes received from clients")                              \
    X(BYTES_WRITTEN, bytes_written, COUNTER, "Bytes sent to clients")                              \
    X(CMD_GET, cmd_get, COUNTER, "Keys asked for")                                                 \
    X(CMD_SET, cmd_set, COUNTER, "Requests to store a value")                                      \
    X(CMD_FLUSH, cmd_flush, COUNTER, "Requests to flush")                                          \
    X(CMD_TOUCH, cmd_touch, COUNTER, "Keys touched, with or without a read")                       \
    X(CMD_META, cmd_meta, COUNTER, "Requests to describe an item")                                 \
    X(GET_HITS, get_hits, COUNTER, "Keys asked for and found")                                     \
    X(GET_MISSES, get_misses, COUNTER, "Keys asked for and not found")                             \
    X(GET_EXPIRED, get_expired, COUNTER, "Reads that met an expired item in this node's memory")   \
    X(DELETE_HITS, delete_hits, COUNTER, "Deletes that found their item")                          \
    X(DELETE_MISSES, delete_misses, COUNTER, "Deletes that did not find their item")               \
    X(INCR_HITS, incr_hits, COUNTER, "Increments that found their item")                           \
    X(INCR_MISSES, incr_misses, COUNTER, "Increments that did not find their item")                \
    X(DECR_HITS, decr_hits, COUNTER, "Decrements that found their item")                           \
    X(DECR_MISSES, decr_misses, COUNTER, "Decrements that did not find their item")                \
    X(CAS_HITS, cas_hits, COUNTER, "Compare-and-swaps that stored")                                \
    X(CAS_MISSES, cas_misses, COUNTER, "Compare-and-swaps that found no item")                     \
    X(CAS_BADVAL, cas_badval, COUNTER, "Compare-and-swaps that found another token")               \
    X(TOUCH_HITS, touch_hits, COUNTER, "Touches that found their item")                            \
    X(TOUCH_MISSES, touch_misses, COUNTER, "Touches that did not find their item")                 \
    X(STORE_TOO_LARGE, store_too_large, COUNTER, "Values refused for their size")                  \
    X(STORE_NO_MEMORY, store_no_memory, COUNTER, "Values refused for lack of memory")              \
    X(AUTH_CMDS, auth_cmds, COUNTER, "Logins tried")                                               \
    X(AUTH_ERRORS, auth_errors, COUNTER, "Logins refused")                                         \
    X(SSL_HANDSHAKE_ERRORS, ssl_handshake_errors, COUNTER, "Clients' TLS handshakes that failed")  \
    X(LIMIT_MAXBYTES, limit_maxbytes, GAUGE, "Bytes allowed for items and index")                  \
    X(EVICTIONS_DISABLED, evictions_disabled, GAUGE, "1 with -M")                                  \
    X(TOTAL_MALLOCED, total_malloced, GAUGE, "Bytes taken for items and index")                    \
    X(HASH_BYTES, hash_bytes, GAUGE, "Bytes taken for the index")                                  \
    X(BYTES, bytes, GAUGE, "Bytes in items, backups included")                                     \
    X(CURR_ITEMS, curr_items, GAUGE, "Items held, backups included")                               \
    X(TOTAL_ITEMS, total_items, COUNTER, "Items stored, backups included")                         \
    X(EVICTIONS, evictions, COUNTER, "Live items removed to make room")                            \
    X(RECLAIMED, reclaimed, COUNTER, "Items removed because they expired")                         \
    X(EVICTED_UNFETCHED, evicted_unfetched, COUNTER, "Evicted items that were never read")         \
    X(EVICTED_NONZERO, evicted_nonzero, COUNTER, "Evicted items that had a TTL")                   \
    X(EXPIRED_UNFETCHED, expired_unfetched, COUNTER, "Expired items that were never read")         \
    X(EVICTED_TIME, evicted_time, GAUGE, "Seconds that the last evicted item had been unused")     \
    X(FORECAST_MISSES_HALF, forecast_misses_half, COUNTER, "Modelled misses with half the memory") \
    X(FORECAST_MISSES_SAME, forecast_misses_same, COUNTER, "Modelled misses with this memory")     \
    X(FORECAST_MISSES_2X, forecast_misses_2x, COUNTER, "Modelled misses with twice the memory")    \
    X(FORECAST_MISSES_4X, forecast_misses_4x, COUNTER, "Modelled misses with four times as much")  \
    X(COMPRESSED_ITEMS, compressed_items, GAUGE, "Items held compressed")                          \
    X(COMPRESSION_SAVED_BYTES, compression_saved_bytes, GAUGE, "Bytes that compression saves")     \
    X(COMPRESSION_RATIO_PERCENT, compression_ratio_percent, GAUGE,                                 \
      "Bytes in items without compression, for each 100 with it")                                  \
    X(PERSISTENT_ITEMS, persistent_items, GAUGE, "Items in the persistent pool")                   \
    X(PERSISTENT_BYTES, persistent_bytes, GAUGE, "Bytes in the persistent pool")                   \
    X(PERSISTENT_HITS, persistent_hits, COUNTER, "Reads served from the persistent pool")          \
    X(PERSISTENT_EVICTIONS, persistent_evictions, COUNTER, "Evictions from the persistent pool")   \
    X(PERSISTENT_EXPIRIES, persistent_expiries, COUNTER, "Expiries in the persistent pool")        \
    X(PERSISTENT_OVERFLOWS, persistent_overflows, COUNTER,                                         \
      "Evictions because the persistent pool outgrew its share")                                   \
    X(REFILL_DROPS, refill_drops, COUNTER,                                                         \
      "Items evicted or declined while copying from other nodes")                                  \
    X(EXPIRING_ITEMS, expiring_items, GAUGE, "Items in the expiring pool")                         \
    X(EXPIRING_BYTES, expiring_bytes, GAUGE, "Bytes in the expiring pool")                         \
    X(EXPIRING_HITS, expiring_hits, COUNTER, "Reads served from the expiring pool")                \
    X(EXPIRING_EVICTIONS, expiring_evictions, COUNTER, "Evictions from the expiring pool")         \
    X(EXPIRING_EXPIRIES, expiring_expiries, COUNTER, "Expiries in the expiring pool")              \
    X(GATEWAYS, gateways, GAUGE, "Gateways that learn the ring from this node")                    \
    X(GATEWAY_GET_HITS, gateway_get_hits, COUNTER, "The get_hits that those have reported")        \
    X(GATEWAY_GET_MISSES, gateway_get_misses, COUNTER, "The get_misses that those have reported")  \
    X(GATEWAY_CMD_SET, gateway_cmd_set, COUNTER, "The cmd_set that those have reported")           \
    X(PEER_REQUESTS, peer_requests, COUNTER, "Batches of client requests sent to other nodes")     \
    X(FORWARDED_KEYS, forwarded_keys, COUNTER, "Client requests sent to other nodes")              \
    X(REQUEST_TIMEOUTS, request_timeouts, COUNTER, "Requests that the cluster could not answer")   \
    X(CROSS_ZONE_BYTES, cross_zone_bytes, COUNTER, "Bytes sent to and received from other zones")  \
    X(CATCH_UPS, catch_ups, COUNTER, "Returning copies that were sent only the keys they missed")  \
    X(REFILL_BYTES_SENT, refill_bytes_sent, COUNTER, "Bytes sent to fill other nodes' copies")     \
    X(REFILL_BYTES_RECEIVED, refill_bytes_received, COUNTER, "Bytes received to fill own copies")  \
    DISK_STAT_TABLE(X)

/* These have the names of memcached's extstore. The counters are in the order of disk_counter. */
#define DISK_STAT_TABLE(X)                                                                         \
    X(EXTSTORE_LIMIT_MAXBYTES, extstore_limit_maxbytes, GAUGE,                                     \
      "Bytes in the files of the disk tier")                                                       \
    X(EXTSTORE_USABLE_BYTES, extstore_usable_bytes, GAUGE,                                         \
      "Bytes of items that it can hold, given -m")                                                 \
    X(EXTSTORE_BYTES_USED, extstore_bytes_used, GAUGE, "Bytes in items on disk")                   \
    X(EXTSTORE_BYTES_FRAGMENTED, extstore_bytes_fragmented, GAUGE,                                 \
      "Other bytes in the segments in use")                                                        \
    X(EXTSTORE_OBJECTS_USED, extstore_objects_used, GAUGE, "Items on disk")                        \
    X(EXTSTORE_PAGES_USED, extstore_pages_used, GAUGE, "Segments in use")                          \
    X(EXTSTORE_PAGES_FREE, extstore_pages_free, GAUGE, "Free segments")                            \
    X(EXTSTORE_IO_QUEUE, extstore_io_queue, GAUGE, "Writes that wait for the disk")                \
    X(EXTSTORE_FILES_FAILING, extstore_files_failing, GAUGE,                                       \
      "Files that hang, or have just failed")                                                      \
    X(EXTSTORE_OBJECTS_WRITTEN, extstore_objects_written, COUNTER, "Items written to disk")        \
    X(EXTSTORE_BYTES_WRITTEN, extstore_bytes_written, COUNTER, "Bytes written to disk")            \
    X(EXTSTORE_OBJECTS_READ, extstore_objects_read, COUNTER, "Reads of the disk")                  \
    X(EXTSTORE_BYTES_READ, extstore_bytes_read, COUNTER, "Bytes read from disk")                   \
    X(EXTSTORE_OBJECTS_EVICTED, extstore_objects_evicted, COUNTER, "Items evicted from disk")      \
    X(EXTSTORE_BYTES_EVICTED, extstore_bytes_evicted, COUNTER, "Bytes in those")                   \
    X(EXTSTORE_COMPACT_RESCUES, extstore_compact_rescues, COUNTER,                                 \
      "Items written again to empty a segment")                                                    \
    X(EXTSTORE_COMPACT_LOST, extstore_compact_lost, COUNTER, "Items for which that failed")        \
    X(EXTSTORE_COMPACT_SKIPPED, extstore_compact_skipped, COUNTER,                                 \
      "Items evicted with their segment")                                                          \
    X(RECACHE_FROM_EXTSTORE, recache_from_extstore, COUNTER, "Hot items brought back to memory")   \
    X(BADCRC_FROM_EXTSTORE, badcrc_from_extstore, COUNTER,                                         \
      "Records on disk that failed their checksum")                                                \
    X(MISS_FROM_EXTSTORE, miss_from_extstore, COUNTER,                                             \
      "Items wanted from a disk that failed or hung")                                              \
    X(EXTSTORE_IO_ERRORS, extstore_io_errors, COUNTER, "Reads and writes of the disk that failed") \
    X(EXTSTORE_PAGE_ALLOCS, extstore_page_allocs, COUNTER, "Segments opened")                      \
    X(EXTSTORE_PAGE_EVICTIONS, extstore_page_evictions, COUNTER, "Segments evicted")               \
    X(EXTSTORE_PAGE_RECLAIMS, extstore_page_reclaims, COUNTER, "Segments freed")

enum stat_id {
#define STAT_ID(id, name, kind, help) STAT_##id,
    STAT_TABLE(STAT_ID) STAT_COUNT
#undef STAT_ID
};

enum stat_kind { STAT_IS_COUNTER, STAT_IS_GAUGE };

extern const struct stat_row {
    const char *name;
    enum stat_kind kind;
    const char *help;
} stat_rows[STAT_COUNT];

struct stats {
    uint64_t values[STAT_COUNT];
};

/* Tools take the disk tier's stats as a sign that there is one. */
static inline bool stats_apply(const uint64_t values[STAT_COUNT], size_t id) {
    return id < STAT_EXTSTORE_LIMIT_MAXBYTES || values[STAT_EXTSTORE_LIMIT_MAXBYTES];
}

/* Sets the compression ratio from the bytes held and saved. */
void stats_derive_ratio(uint64_t values[STAT_COUNT]);

/* Adds a node to a cluster's totals. A flag or a ratio keeps its meaning. */
void stats_add_node(uint64_t totals[STAT_COUNT], const struct stats *node);

/* Counts what gateways have reported as if their clients were this node's. */
void stats_include_gateways(struct stats *stats);

/* Between nodes, numbers travel with their names. Reading skips names that this release does not
 * know, leaves missing ones zero, and is false if the bytes are ill formed. */
void stats_put(struct buffer *out, const struct stats *stats);
bool stats_get(const void *data, size_t size, struct stats *stats);
