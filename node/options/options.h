/* The command line and the WARMRING_* variables, parsed and checked.
 *
 * One table (table.c) feeds the parser, --help, the variables, `stats settings` and the
 * reference manual. Options never change once parsed, so any thread may read them. */
#pragma once

#include "base/buffer.h"
#include "base/log.h"
#include "ring/placement/settings.h"
#include "store/disk_io.h"

enum { DEFAULT_PEER_PORT = 11212 };

/* Items of a comma-separated or repeated option, without surrounding spaces. None is empty. */
struct text_list {
    char **items;
    size_t count;
};

enum listen_security {
    LISTEN_AS_CONFIGURED,
    LISTEN_PLAIN,      /* notls: */
    LISTEN_BASIC_TLS,  /* btls: asks for no certificate */
    LISTEN_MUTUAL_TLS, /* mtls: requires one */
};

/* What the prefixes of an address in -l say. */
struct listen_mode {
    enum listen_security security;
    uint32_t dialect; /* enum dialect: proto[NAME]:, or else -B */
};

/* Text that was not given, and has no default, is NULL. */
struct options {
    /* Clients. */
    struct text_list listen;          /* each `host` or `host:port`; never empty */
    struct listen_mode *listen_modes; /* parallel to `listen` */
    uint32_t port;                    /* -p, or the first port in -l if no address there uses -p */
    char *socket_path;
    uint32_t socket_mode;
    uint32_t backlog;
    uint32_t max_connections;
    uint32_t idle_timeout_s; /* 0: none */
    uint64_t buffer_bytes;   /* for all clients together */
    uint32_t dialect;        /* enum dialect */
    char *delimiter;         /* one character */
    bool flush_disabled, dump_disabled, shutdown_enabled;

    /* Client security. */
    bool sasl;
    char *auth_file; /* with `sasl`, never NULL */
    bool tls;
    char *tls_chain_file, *tls_key_file, *tls_ca_file, *tls_ciphers;
    uint32_t tls_key_format, tls_verify, tls_min_version; /* as in tls_server_config */
    bool tls_session_cache;

    /* Memory. */
    uint64_t memory_bytes;
    uint32_t max_value_bytes;
    bool refuse_when_full, lock_memory, compress, force_compression;
    char *memory_file;
    uint32_t persistent_share, persistent_ttl_s, ttl_jitter;

    /* The disk tier. */
    struct text_list disk_files;
    struct disk_config disk; /* with no host */
    uint32_t disk_threads;

    /* The process. */
    uint32_t threads;
    uint32_t verbosity;
    bool daemonize, raise_core_limit;
    char *user, *pid_file;
    uint32_t http_port; /* 0: off */

    /* The cluster. With no `join` there is none. */
    struct text_list join; /* each `host` or `host:port` */
    bool gateway;          /* a client of that cluster, and no member */
    uint32_t expect;       /* 0: only join */
    uint32_t peer_port;
    char *advertise;
    char *published_host;    /* it fits a node_profile */
    uint32_t published_port; /* 0: not given */
    char *name, *zone;       /* they fit a node_profile */
    uint64_t weight;         /* as given, or else -m and the disk tier in MiB */
    char *data_dir;
    char *key_file;
    uint32_t copies;
    uint32_t rebuild_delay_s;
    uint32_t request_timeout_ms;
    struct hash_tag hash_tag;
};

enum options_outcome { OPTIONS_RUN, OPTIONS_HELP, OPTIONS_VERSION, OPTIONS_INVALID };

/* Reads `environment` (NAME=value entries, ending in NULL) and then the arguments, which win. Logs
 * one error if the outcome is OPTIONS_INVALID, and otherwise at most one notice of flags that have
 * no effect. Whatever the outcome, call options_free. */
enum options_outcome options_parse(struct options *options, int count, char *const *arguments,
                                   char *const *environment, const struct logger *logger);
void options_free(struct options *options);

/* A variable's value on the heap, without surrounding white space. NULL if it is unset or blank, or
 * is one of Kubernetes's service links. */
char *options_copy_variable(char *const *environment, const char *name);

/* As a member or as a gateway. */
static inline bool options_is_clustered(const struct options *options) {
    return options->join.count > 0;
}
