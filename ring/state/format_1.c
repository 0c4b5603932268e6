#include "ring/state/format_1.h"

#include "ring/state/fsm.h"

/* The format is a flat run of integers and byte strings. These are its numbers. */
enum { OLD_COMMAND = 0, OLD_BARRIER = 1, OLD_SERVERS = 2 };
enum { OLD_OPEN = 0, OLD_SETTLE = 1 };
enum { OLD_LAST_FAULT = 5, OLD_MAX_ENTRIES = 1 << 16 };

static uint64_t get_number(struct wire_reader *reader) {
    return wire_get_uint(reader, UINT64_MAX);
}

static struct wire_reader get_nested(struct wire_reader *reader) {
    size_t size = 0;
    const char *data = wire_get_bytes(reader, CONSENSUS_LOG_MAX_BYTES, &size);
    return wire_read(data, size);
}

static struct voter_set get_voters(struct wire_reader *reader) {
    struct voter_set voters = {.count = (uint32_t)wire_get_uint(reader, VOTERS_MAX)};
    for (uint32_t i = 0; i < voters.count; i++) voters.ids[i] = get_number(reader);
    return voters;
}

static bool convert_servers(struct wire_reader old, struct buffer *out) {
    struct server_set servers = {.voters = get_voters(&old)};
    servers.count = (uint32_t)wire_get_uint(&old, CONSENSUS_LOG_MAX_SERVERS);
    for (uint32_t i = 0; i < servers.count; i++) servers.ids[i] = get_number(&old);
    servers_put(out, &servers);
    return wire_done(&old);
}

static struct member get_member(struct wire_reader *reader) {
    struct member member = {.node_id = get_number(reader)};
    if (!member.node_id) return member;
    member.boot_id = get_number(reader);
    wire_get_text(reader, member.profile.name, sizeof member.profile.name);
    wire_get_text(reader, member.profile.zone, sizeof member.profile.zone);
    member.profile.weight = get_number(reader);
    member.profile.workers = (uint16_t)wire_get_uint(reader, UINT16_MAX);
    member.profile.client_port = (uint16_t)wire_get_uint(reader, UINT16_MAX);
    memcpy(member.profile.version, "0.1.0", sizeof "0.1.0");
    member.up_since = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    member.leaving = wire_get_uint(reader, 1);
    member.drained = wire_get_uint(reader, 1);
    member.benched = wire_get_uint(reader, 1);
    member.fault = (enum member_fault)wire_get_uint(reader, OLD_LAST_FAULT);
    return member;
}

static void skip_vnodes(struct wire_reader *reader) {
    while (wire_get_uint(reader, RING_VNODES)) {
        get_number(reader);
        for (uint64_t left = 2 * wire_get_uint(reader, RING_COPY_SLOTS); left; left--)
            get_number(reader);
        for (uint64_t left = wire_get_uint(reader, RING_MAX_COPIES); left; left--)
            get_number(reader);
    }
}

/* The map is written as its difference from `base`, which may be NULL. The result is never NULL. */
static struct cluster_map *get_map(struct wire_reader *reader, const struct cluster_map *base) {
    uint32_t epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    struct cluster_settings settings = {.vnodes = (uint32_t)wire_get_uint(reader, RING_VNODES)};
    settings.copies = (uint32_t)wire_get_uint(reader, RING_MAX_COPIES);
    settings.max_value_bytes = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    settings.hash_tag.open = (char)wire_get_uint(reader, UINT8_MAX);
    settings.hash_tag.close = (char)wire_get_uint(reader, UINT8_MAX);
    if (!settings.vnodes || (base && settings.vnodes != base->settings.vnodes)) {
        wire_fail(reader);
        settings.vnodes = base ? base->settings.vnodes : 1;
    }
    struct cluster_map *map = base ? cluster_map_copy(base) : cluster_map_create(&settings);
    map->epoch = epoch;
    map->settings = settings;
    map->copies_ordered = wire_get_uint(reader, 1);
    map->voters = get_voters(reader);
    uint64_t member_count = wire_get_uint(reader, RING_MAX_MEMBERS);
    while (map->member_count < member_count) cluster_map_grow(map);
    for (uint64_t next; (next = wire_get_uint(reader, member_count));)
        map->members[next - 1] = get_member(reader);
    skip_vnodes(reader);
    return map;
}

/* `fsm` follows the log as far as it has been read, committed or not. */
static bool convert_command(struct wire_reader old, struct fsm *fsm, struct buffer *out) {
    if (wire_get_uint(&old, OLD_SETTLE) == OLD_SETTLE) {
        if (get_number(&old) != fsm->current->epoch) return false;
        fsm_put_settle(out, fsm);
    } else {
        struct cluster_map *next = get_map(&old, fsm->current);
        fsm_put_open(out, fsm, next);
        cluster_map_destroy(fsm->current);
        fsm->current = next;
    }
    return wire_done(&old);
}

static bool convert_entry(struct wire_reader *reader, struct fsm *fsm, struct consensus_log *log) {
    static const enum entry_kind kinds[] = {[OLD_COMMAND] = ENTRY_COMMAND,
                                            [OLD_BARRIER] = ENTRY_BARRIER,
                                            [OLD_SERVERS] = ENTRY_SERVERS};
    struct log_entry entry = {.term = get_number(reader)};
    entry.kind = kinds[wire_get_uint(reader, OLD_SERVERS)];
    struct wire_reader old = get_nested(reader);
    struct buffer data = {0};
    bool ok = entry.kind == ENTRY_BARRIER ||
              (entry.kind == ENTRY_SERVERS ? convert_servers(old, &data)
                                           : convert_command(old, fsm, &data));
    entry.data = buffer_data(&data);
    entry.size = buffer_size(&data);
    consensus_log_write(log, consensus_log_last_index(log) + 1, &entry);
    buffer_free(&data);
    return ok && !reader->failed;
}

static bool convert_log(struct wire_reader *reader, struct consensus_log *log) {
    struct log_snapshot snapshot = {.index = wire_get_uint(reader, CONSENSUS_LOG_MAX_NUMBER)};
    snapshot.term = get_number(reader);
    snapshot.servers_index = get_number(reader);
    bool ok = convert_servers(get_nested(reader), &snapshot.servers);
    struct wire_reader state = get_nested(reader);
    struct fsm fsm = {.current = get_map(&state, NULL)};
    if (wire_left(&state)) {
        fsm.previous = fsm.current;
        fsm.current = get_map(&state, fsm.previous);
    }
    fsm_put(&snapshot.state, &fsm);
    consensus_log_install(log, snapshot);
    ok &= wire_done(&state);
    for (uint64_t left = wire_get_uint(reader, OLD_MAX_ENTRIES); ok && left; left--)
        ok = convert_entry(reader, &fsm, log);
    log->applied = get_number(reader);
    fsm_free(&fsm);
    return ok;
}

static bool read_file(struct wire_reader *reader, struct identity *identity,
                      struct consensus_log *log) {
    *identity = (struct identity){.node_id = get_number(reader)};
    identity->boot_count = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    identity->generation.cluster_uuid = get_number(reader);
    identity->generation.number = get_number(reader);
    identity->generation.cluster_id = get_number(reader);
    identity->left_cluster = get_number(reader);
    identity->promise.cluster_id = get_number(reader);
    identity->promise.founder_id = get_number(reader);
    wire_get_text(reader, identity->promise.founder_name, sizeof identity->promise.founder_name);
    *log = (struct consensus_log){.term = get_number(reader)};
    log->voted_for = get_number(reader);
    bool has_snapshot = wire_get_uint(reader, 1);
    return (!has_snapshot || convert_log(reader, log)) && wire_done(reader);
}

bool format_1_migrate(const void *data, size_t size, struct buffer *out) {
    struct wire_reader reader;
    if (state_file_open(data, size, &reader) != 1) return false;
    struct identity identity;
    struct consensus_log log;
    bool is_good = read_file(&reader, &identity, &log);
    if (is_good) state_file_encode(out, &identity, &log);
    consensus_log_free(&log);
    return is_good;
}
