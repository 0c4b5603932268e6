#include "node/options/table.h"

#include "replication/dataplane.h"

#define FIELD(member)                                                                              \
    .offset = offsetof(struct options, member), .size = sizeof(((struct options *)NULL)->member)
#define RANGE(from, to) .least = (from), .most = (to)
#define HEADING(text) {.type = OPTION_HEADING, .help = (text)}
#define KIB(count) ((uint64_t)(count) << 10)
#define MIB(count) ((uint64_t)(count) << 20)

/* clang-format off */
const struct option_row option_rows[] = {
    HEADING("Clients"),
    {"listen", 'l', OPTION_LIST, "ADDRESSES", "127.0.0.1",
     "where clients connect: host or host:port, separated by commas or repeated; "
     "with -Z, a prefix of notls:, btls: or mtls: turns TLS off, or client certificates off or on; "
     "one of proto[ascii]: or proto[binary]: replaces -B",
     FIELD(listen), .setting = "inter"},
    {"port", 'p', OPTION_NUMBER, "PORT", "11211", "the client port",
     FIELD(port), RANGE(0, UINT16_MAX), .setting = "tcpport"},
    {"published-host", 0, OPTION_TEXT, "HOST", NULL,
     "the name or IP address that discovery lists for this node, as for a container behind NAT",
     FIELD(published_host), .most = PUBLISHED_HOST_BYTES - 1, .computed = "the address that peers use"},
    {"published-port", 0, OPTION_NUMBER, "PORT", NULL, "the port that discovery lists for this node",
     FIELD(published_port), RANGE(1, UINT16_MAX), .computed = "-p"},
    {"unix-socket", 's', OPTION_TEXT, "FILE", NULL, "serve clients on this socket instead of TCP",
     FIELD(socket_path), .setting = "domain_socket"},
    {"unix-mask", 'a', OPTION_OCTAL, "MODE", "700", "the socket's permissions, in octal",
     FIELD(socket_mode), RANGE(0, 0777), .setting = "umask"},
    {"conn-limit", 'c', OPTION_NUMBER, "N", "1024", "client connections allowed at once",
     FIELD(max_connections), RANGE(1, 1 << 24), .setting = "maxconns"},
    {"listen-backlog", 'b', OPTION_NUMBER, "N", "1024", "connections that may wait to be accepted",
     FIELD(backlog), RANGE(0, INT32_MAX), .setting = "tcp_backlog"},
    {"protocol", 'B', OPTION_DIALECT, "NAME", "auto", "auto, ascii (text and meta) or binary",
     FIELD(dialect), .setting = "binding_protocol"},
    {"buffer-memory", 0, OPTION_MEGABYTES, "SIZE", "256m",
     "memory for all requests and replies in flight; raised to four times -I if it is less",
     FIELD(buffer_bytes), RANGE(MIB(1), MIB(1 << 20))},
    {"disable-flush-all", 'F', OPTION_OFF_SWITCH, NULL, NULL, "refuse flush_all",
     FIELD(flush_disabled), .setting = "flush_enabled"},
    {"disable-dumping", 'X', OPTION_OFF_SWITCH, NULL, NULL, "refuse the commands that list keys",
     FIELD(dump_disabled), .setting = "dump_enabled"},
    {"enable-shutdown", 'A', OPTION_SWITCH, NULL, NULL, "let clients send shutdown",
     FIELD(shutdown_enabled), .setting = "shutdown_command"},
    {"prefix-delimiter", 'D', OPTION_TEXT, "CHAR", NULL,
     "turn on stats detail, with this in place of ':' as the end of a key's prefix",
     FIELD(delimiter), .most = 1, .setting = "stat_key_prefix"},
    {"auth-file", 'Y', OPTION_TEXT, "FILE", NULL,
     "require a login, in text or by SASL PLAIN, from this file of user:password lines",
     FIELD(auth_file)},
    {"enable-sasl", 'S', OPTION_SWITCH, NULL, NULL,
     "the same, from -Y or else the file in $MEMCACHED_SASL_PWDB",
     FIELD(sasl), .setting = "auth_enabled_sasl"},
    {"enable-ssl", 'Z', OPTION_SWITCH, NULL, NULL, "require TLS; see -o ssl_chain_cert",
     FIELD(tls), .setting = "ssl_enabled"},

    {.type = OPTION_HEADING, .help = "Memory", .is_node_only = true},
    {"memory-limit", 'm', OPTION_MEGABYTES, "SIZE", "64",
     "megabytes for items and their index, or a size such as 4g",
     FIELD(memory_bytes), RANGE(MIB(1), STORE_MAX_BYTES), .setting = "maxbytes"},
    {"max-item-size", 'I', OPTION_BYTES, "SIZE", "1m", "the largest value; at most half of -m",
     FIELD(max_value_bytes), RANGE(KIB(1), MIB(128)), .setting = "item_size_max"},
    {"disable-evictions", 'M', OPTION_OFF_SWITCH, NULL, NULL, "refuse writes when memory is full",
     FIELD(refuse_when_full), .setting = "evictions"},
    {"compress", 0, OPTION_SWITCH, "yes|no", "yes",
     "when memory is short, compress colder items instead of evicting them", FIELD(compress)},
    {"lock-memory", 'k', OPTION_SWITCH, NULL, NULL, "keep items out of swap", FIELD(lock_memory)},
    {"memory-file", 'e', OPTION_TEXT, "FILE", NULL,
     "save the items here on stopping, and load them at the next start",
     FIELD(memory_file)},
    {"persistent-share", 0, OPTION_PERCENT, "PERCENT", "50%",
     "the part of -m that expiring items cannot take from long-lived ones",
     FIELD(persistent_share), RANGE(0, 100)},
    {"persistent-ttl", 0, OPTION_SECONDS, "TIME", "7d",
     "an item with no TTL, or at least this one, is long-lived",
     FIELD(persistent_ttl_s), RANGE(1, INT32_MAX)},
    {"ttl-jitter", 0, OPTION_PERCENT, "PERCENT", "0%",
     "shorten each TTL of a minute or more by up to this much, at random",
     FIELD(ttl_jitter), RANGE(0, 100)},

    HEADING("Cluster"),
    {"join", 0, OPTION_LIST, "ADDRESSES", NULL,
     "peers, each host:port, or a host, which is tried at --peer-port and at 11212; a name may stand for many, and for this node too; "
     "without it the node is standalone",
     FIELD(join)},
    {"gateway", 0, OPTION_SWITCH, NULL, NULL,
     "serve clients from the cluster that --join leads to, as no member of it: hold nothing, vote on nothing and save nothing",
     FIELD(gateway)},
    {"expect", 0, OPTION_NUMBER, "N", NULL,
     "found a cluster once N new nodes have met, where N is more than half of all; "
     "without it the node only joins",
     FIELD(expect), .is_node_only = true, RANGE(1, RING_MAX_MEMBERS)},
    {"peer-port", 0, OPTION_NUMBER, "PORT", "11212", "the port for other nodes, TCP and UDP; a gateway has none, and only dials it",
     FIELD(peer_port), RANGE(1, UINT16_MAX)},
    {"advertise", 0, OPTION_TEXT, "ADDRESS", NULL,
     "the address that peers use; the node follows a name's address, or the default, "
     "for as long as it runs",
     FIELD(advertise), .is_node_only = true, .computed = "-l, or the route to a peer"},
    {"name", 0, OPTION_TEXT, "NAME", NULL, "this node's name, unique in the cluster",
     FIELD(name), .most = NODE_NAME_BYTES - 1, .computed = "host:port"},
    {"zone", 0, OPTION_TEXT, "NAME", NULL, "an item's copies go to different zones, and a read prefers one in this zone",
     FIELD(zone), .most = ZONE_NAME_BYTES - 1},
    {"weight", 0, OPTION_NUMBER, "N", NULL,
     "this node's share of the items; with 0 it votes and forwards, and holds nothing",
     FIELD(weight), .is_node_only = true, RANGE(0, UINT32_MAX), .computed = "-m and ext_path in megabytes"},
    {"data-dir", 0, OPTION_TEXT, "DIR", NULL, "keeps the node's identity and votes, never items",
     FIELD(data_dir), .is_node_only = true, .computed = "by port, in the user's state directory"},
    {"key-file", 0, OPTION_TEXT, "FILE", NULL,
     "the cluster's secret, from warmring keygen; required unless the peer port is on loopback; a gateway needs only one from keygen --gateway",
     FIELD(key_file)},
    {"copies", 0, OPTION_NUMBER, "N", "2", "copies of each item",
     FIELD(copies), .is_node_only = true, RANGE(1, RING_MAX_COPIES)},
    {"rebuild-delay", 0, OPTION_SECONDS, "TIME", "2m",
     "how long to wait, up to 1h, for an absent node when rebuilding its copies would evict; "
     "with room to spare they are rebuilt at once",
     FIELD(rebuild_delay_s), .is_node_only = true, RANGE(0, 3600)}, /* then the node is forgotten */
    {"request-timeout", 0, OPTION_MILLISECONDS, "TIME", "3s",
     "the longest wait for other nodes, before a miss or an error, such as 400ms or 2s",
     FIELD(request_timeout_ms), RANGE(10, 600000)},
    {"hash-tag", 0, OPTION_HASH_TAG, "CHARS", "none",
     "keep related keys together: two characters place a key by what is between them, "
     "one by what precedes its last use",
     FIELD(hash_tag), .is_node_only = true},

    HEADING("Process"),
    {"threads", 't', OPTION_NUMBER, "N", NULL, "worker threads",
     FIELD(threads), RANGE(1, DATAPLANE_MAX_WORKERS), .setting = "num_threads",
     .computed = "the CPUs that affinity and cgroups allow, at most 8, or 2 for a gateway"},
    {"http-port", 0, OPTION_NUMBER, "PORT", NULL,
     "serve metrics, health checks and the dashboard, on the addresses of -l",
     FIELD(http_port), RANGE(0, UINT16_MAX)},
    {"user", 'u', OPTION_TEXT, "USER", NULL, "if started as root, become this user", FIELD(user)},
    {"daemon", 'd', OPTION_SWITCH, NULL, NULL,
     "go into the background once ready, and log to syslog unless -v is given", FIELD(daemonize)},
    {"pidfile", 'P', OPTION_TEXT, "FILE", NULL, "write the process id here", FIELD(pid_file)},
    {"enable-coredumps", 'r', OPTION_SWITCH, NULL, NULL, "raise the limit on core files",
     FIELD(raise_core_limit)},
    {"verbose", 'v', OPTION_COUNTED, NULL, NULL, "given twice, also log debugging lines",
     FIELD(verbosity), RANGE(0, 100), .setting = "verbosity"},
    {"extended", 'o', OPTION_EXTENDED, "LIST", .help = "the options below, separated by commas"},
    {"help", 'h', OPTION_HELP, .help = "print this help"},
    {"version", 'V', OPTION_VERSION, .help = "print the version"},

    HEADING("After -o"),
    {"idle_timeout", 0, OPTION_SECONDS, "TIME", NULL, "close connections that are idle for so long",
     FIELD(idle_timeout_s), RANGE(0, INT32_MAX), .is_extended = true},
    {"ssl_chain_cert", 0, OPTION_TEXT, "FILE", NULL, "the certificate chain, read again on SIGHUP",
     FIELD(tls_chain_file), .is_extended = true},
    {"ssl_key", 0, OPTION_TEXT, "FILE", NULL, "its private key",
     FIELD(tls_key_file), .is_extended = true, .computed = "in the chain's file"},
    {"ssl_keyformat", 0, OPTION_NUMBER, "N", "1", "1 for PEM, 2 for DER",
     FIELD(tls_key_format), RANGE(1, 2), .is_extended = true},
    {"ssl_verify_mode", 0, OPTION_NUMBER, "N", "0",
     "client certificates: 0 ignores them, 1 asks, 2 and 3 require one",
     FIELD(tls_verify), RANGE(0, 3), .is_extended = true},
    {"ssl_ca_cert", 0, OPTION_TEXT, "FILE", NULL, "the authorities that sign client certificates",
     FIELD(tls_ca_file), .is_extended = true},
    {"ssl_ciphers", 0, OPTION_TEXT, "LIST", NULL, "OpenSSL's cipher list, for TLS 1.2 and before",
     FIELD(tls_ciphers), .is_extended = true},
    {"ssl_min_version", 0, OPTION_NUMBER, "N", "2", "0 to 3, for TLS 1.0 to 1.3",
     FIELD(tls_min_version), RANGE(0, 3), .is_extended = true},
    {"ssl_session_cache", 0, OPTION_SWITCH, NULL, NULL,
     "also keep TLS sessions on the server, for clients that cannot resume by ticket",
     FIELD(tls_session_cache), .is_extended = true},
    {"force_compression", 0, OPTION_SWITCH, NULL, NULL,
     "for tests: while there is room, compress every item that a request finds; this is slow",
     FIELD(force_compression), .is_node_only = true, .is_extended = true},
    {"ext_path", 0, OPTION_REPEATED, "FILE:SIZE", NULL,
     "move items to this file instead of evicting them; it may be given several times",
     FIELD(disk_files), .is_node_only = true, .is_extended = true},
    {"ext_item_size", 0, OPTION_BYTES, "SIZE", "0",
     "evict an item whose key and value are smaller, instead of moving it to disk",
     FIELD(disk.min_item_bytes), RANGE(0, MIB(128)), .is_node_only = true, .is_extended = true},
    {"ext_threads", 0, OPTION_NUMBER, "N", "2", "threads that read from each file",
     FIELD(disk_threads), RANGE(1, 64), .is_node_only = true, .is_extended = true},

    HEADING("Accepted from memcached, with no effect"),
    {"slab-growth-factor", 'f', OPTION_IGNORED, "FACTOR", .help = "size classes are fixed"},
    {"slab-min-size", 'n', OPTION_IGNORED, "BYTES", .help = "size classes are fixed"},
    {"max-reqs-per-event", 'R', OPTION_IGNORED, "N", .help = "clients always take turns"},
    {"enable-largepages", 'L', OPTION_IGNORED, .help = "huge pages are used where they help"},
    {"napi-ids", 'N', OPTION_IGNORED, "N", .help = "connections go to the least busy worker"},
    {"disable-watch", 'W', OPTION_IGNORED, .help = "there is no watch command"},
    {"disable-cas", 'C', OPTION_IGNORED, .help = "every item has a token",
     .setting = "cas_enabled", .constant = "yes"},

    HEADING("Refused"),
    {"udp-port", 'U', OPTION_ONLY_OFF, "PORT", .help = "clients cannot use UDP, so only 0 is accepted",
     .setting = "udpport", .constant = "0"},
    {"proxy_config", 0, OPTION_REFUSED, "FILE", .is_extended = true,
     .help = "there is no proxy; in a cluster (--join), every node serves every key"},
    {"drop_privileges", 0, OPTION_REFUSED, .is_extended = true,
     .help = "system calls are not filtered; let the service manager or container do that"},
};
/* clang-format on */

const size_t option_row_count = COUNT_OF(option_rows);

bool option_is_node_only(const struct option_row *row) {
    const struct option_row *heading = row;
    while (heading->type != OPTION_HEADING) heading--;
    return row->is_node_only || heading->is_node_only;
}

const char option_ignored_extras[] =
    "ext_compact_under ext_drop_under ext_drop_unread ext_io_depth ext_item_age "
    "ext_low_ttl ext_max_frag ext_max_sleep ext_page_size ext_recache_rate "
    "ext_wbuf_size hash_algorithm hashpower hot_lru_pct hot_max_factor inline_ascii_resp "
    "lru_crawler lru_crawler_sleep lru_crawler_tocrawl lru_maintainer maxconns_fast modern "
    "no_chunked_items no_drop_privileges no_hashexpand no_inline_ascii_resp no_lru_crawler "
    "no_lru_maintainer no_maxconns_fast no_modern no_slab_automove no_slab_reassign "
    "read_buf_mem_limit relaxed_privileges resp_obj_mem_limit slab_automove "
    "slab_automove_freeratio slab_automove_ratio slab_automove_window slab_chunk_max "
    "slab_reassign slab_sizes sock_cookie_id ssl_kernel_tls ssl_wbuf_size tail_repair_time "
    "temporary_ttl track_sizes warm_lru_pct warm_max_factor watcher_logbuf_size "
    "worker_logbuf_size";
