/* The bytes of every format of the control plane. Released nodes and their directories depend on
 * them, so a change here may only add keys or kinds. */
#include "membership/packet.h"
#include "ring/control/leader.h"
#include "ring/control/leasing.h"
#include "ring/control/obstacles.h"
#include "ring/placement/map_codec.h"
#include "ring/raft/raft_codec.h"
#include "tests/unit/unit.h"

static const struct node_profile profile = {"n",     "z",      64,    4, 0, 11211,
                                            "1.2.3", {2, "f"}, false, 0, 0, ""};
static const struct cluster_settings settings = {2, 3, 1024, {'{', '}'}};
static const struct timelines timelines = {1, 1, {{77, 5}}};
static const struct address ipv4 = {{[10] = 0xff, 0xff, 10, 0, 0, 1}, 11212};
static const struct address ipv6 = {{0xfd, [15] = 2}, 80};

/* Frees the bytes. */
static void assert_hex(struct buffer *bytes, const char *expected) {
    struct buffer hex = {0};
    for (size_t i = 0; i < buffer_size(bytes); i++)
        buffer_printf(&hex, "%02x", (uint8_t)buffer_data(bytes)[i]);
    buffer_append(&hex, "", 1);
    assert_string_equal(buffer_data(&hex), expected);
    buffer_free(&hex);
    buffer_free(bytes);
}

TEST(gossip) {
    struct packet_header header = {
        PACKET_ACK,    {1, 2, 3, VERDICT_SUSPECT}, {4, 5, 6, VERDICT_SILENT}, 7, 8, ipv4, ipv6, 9,
        {10, 11, ipv4}};
    struct rumour_list rumours = {0};
    assert_true(rumour_list_add(
        &rumours, &(struct rumour){{12, 13, 14, VERDICT_EXITED}, 15, ipv4, "p", 1}, SIZE_MAX));
    struct buffer out = {0};
    packet_put(&out, &header, &rumours, 4);
    assert_hex(&out, "8300060c040dc4628c000201840001010202030301028400040105020603020307040805c406"
                     "0a0000012bcc06c412fd00000000000000000000000000000200500709080a090b0ac4060a00"
                     "00012bcc0b9187000c010d020e0303040f05c4060a0000012bcc06c40170");
    buffer_free(&rumours.bytes);
    const uint8_t kinds[] = {PACKET_PING,     PACKET_HELLO,          PACKET_ACK,  PACKET_NEWS,
                             PACKET_EXCHANGE, PACKET_EXCHANGE_REPLY, PACKET_RELAY};
    assert_memory_equal(kinds, "\0\1\2\3\4\5\6", sizeof kinds);
}

TEST(a_profile_with_a_memory_file) {
    struct buffer out = {0};
    profile_put(&out,
                &(struct node_profile){.workers = 1, .saves_items = true, .resumed_boot_id = 9});
    assert_hex(&out, "83030107010809");
}

TEST(a_profile_with_absent_workers) {
    struct buffer out = {0};
    profile_put(&out, &(struct node_profile){.workers = 9, .absent_workers = 5});
    assert_hex(&out, "8203090b05");
}

TEST(node_metadata) {
    struct node_meta meta = {{1, 2, 3}, profile, settings, 4,      true,   true,
                             true,      true,    true,     {5, 6}, {7, 8}, timelines};
    struct buffer out = {0};
    node_meta_put(&out, &meta);
    assert_hex(&out, "8e0083000101020203018700c4016e01c4017a0240030404cd2bcb05c405312e322e33068200"
                     "0201c4016602850002010302cd0400037b047d03040401050106010701080109050a060b070c"
                     "080d93014d05");
}

/* Epoch 6 is open. Node 1 is up, and node 2 is down, awaited, and has a copy that is away. */
static struct fsm make_fsm(void) {
    struct cluster_map *map = cluster_map_create(&settings);
    map->epoch = 5;
    map->voters = (struct voter_set){1, {1}};
    cluster_map_grow(map);
    map->members[0] =
        (struct member){.node_id = 1, .boot_id = 9, .profile = profile, .up_since = 2};
    struct cluster_map *next = cluster_map_copy(map);
    next->epoch++;
    next->copies_ordered = next->value_limit_ordered = true;
    next->features = profile.features;
    cluster_map_grow(next);
    cluster_map_grow(next);
    next->members[1] = (struct member){2, 8, profile, 0, .is_awaited = true, .fault = FAULT_SILENT};
    next->members[2] = (struct member){3, 7, profile, 4, true, true, true, .fault = FAULT_STALLED};
    next->placements[1] = (struct placement){4, 1, {{3, 0, true}}};
    next->plan[1] = (struct plan_row){1, {0}};
    next->home[1] = (struct plan_row){2, {1, 0}};
    next->away[1] = (struct away_copies){1, {{2, 1, true, 0}}};
    return (struct fsm){next, map, timelines};
}

TEST(commands_and_snapshots) {
    struct fsm fsm = make_fsm();
    struct buffer out = {0};
    fsm_put_open(&out, &(struct fsm){.current = fsm.previous}, fsm.current);
    assert_hex(&out, "83000102060189000601850002010302cd0400037b047d020107010882000201c40166039101"
                     "0403059286000101020208038700c4016e01c4017a0240030404cd2bcb05c405312e322e3306"
                     "82000201c401660801090189000201030207038700c4016e01c4017a0240030404cd2bcb05c4"
                     "05312e322e330682000201c40166040405010601070108030691860001010402920301039100"
                     "0492010005920203");
    fsm_put_settle(&out, &fsm);
    fsm_put_timeline(&out, 77);
    assert_hex(&out, "8200020206820003034d");
    fsm_put(&out, &fsm);
    assert_true(fsm_is_snapshot(buffer_data(&out), buffer_size(&out)));
    assert_hex(&out, "830086000501850002010302cd0400037b047d039101040105918401010209038700c4016e01"
                     "c4017a0240030404cd2bcb05c405312e322e330682000201c401660402069280810001018900"
                     "0601850002010302cd0400037b047d020107010882000201c401660391010403059286000101"
                     "020208038700c4016e01c4017a0240030404cd2bcb05c405312e322e330682000201c4016608"
                     "01090189000201030207038700c4016e01c4017a0240030404cd2bcb05c405312e322e330682"
                     "000201c401660404050106010701080306918600010104029203010391000492010005920203"
                     "0293014d05");
    fsm_free(&fsm);
    const uint8_t faults[] = {FAULT_NONE,        FAULT_SILENT,   FAULT_RESTARTED, FAULT_STALLED,
                              FAULT_UNREACHABLE, FAULT_NO_LEASE, FAULT_LEFT};
    assert_memory_equal(faults, "\0\1\2\3\4\5\6", sizeof faults);
}

/* To a release that skips the depths, the deeper copy is no last one. */
TEST(a_chain_of_last_copies) {
    struct fsm fsm = make_fsm();
    struct cluster_map *next = cluster_map_copy(fsm.current);
    next->epoch++;
    next->away[1] = (struct away_copies){2, {{2, 1, true, 3}, {4, 0, true, 0}}};
    struct buffer out = {0};
    cluster_map_put(&out, fsm.current, next);
    struct document document;
    struct cluster_map *read = cluster_map_get(
        document_open(&document, buffer_data(&out), buffer_size(&out)), fsm.current);
    assert_true(document_close(&document) && cluster_map_same_vnode(read, next, 1));
    buffer_consume(&out, buffer_size(&out) - 10);
    assert_hex(&out, "05940202040107920300");
    cluster_map_destroy(read);
    cluster_map_destroy(next);
    fsm_free(&fsm);
}

static struct consensus_log make_log(void) {
    struct buffer state = {0};
    buffer_append(&state, "s", 1);
    struct consensus_log log = consensus_log_found(1, &state);
    buffer_free(&state);
    log.term = 4;
    log.voted_for = 3;
    const struct buffer *servers = &log.snapshot.servers;
    consensus_log_write(&log, 3, &(struct log_entry){2, ENTRY_BARRIER, NULL, 0});
    consensus_log_write(&log, 4, &(struct log_entry){3, ENTRY_COMMAND, "c", 1});
    consensus_log_write(
        &log, 5, &(struct log_entry){4, ENTRY_SERVERS, buffer_data(servers), buffer_size(servers)});
    return log;
}

TEST(raft_messages) {
    const struct raft_message messages[] = {
        {.type = RAFT_APPEND_ENTRIES,
         .append_entries = {.term = 9,
                            .prev_log_index = 3,
                            .prev_log_term = 2,
                            .leader_commit = 4,
                            .n_entries = 1}},
        {.type = RAFT_APPEND_ENTRIES_RESULT,
         .append_entries_result = {.term = 9, .rejected = 8, .last_log_index = 7}},
        {.type = RAFT_REQUEST_VOTE,
         .request_vote =
             {.term = 9, .last_log_index = 8, .last_log_term = 7, .disrupt_leader = true}},
        {.type = RAFT_REQUEST_VOTE_RESULT,
         .request_vote_result = {.term = 9, .vote_granted = true, .pre_vote = true}},
        {.type = RAFT_INSTALL_SNAPSHOT, .install_snapshot.term = 9},
        {.type = RAFT_TIMEOUT_NOW,
         .timeout_now = {.term = 9, .last_log_index = 8, .last_log_term = 7}},
    };
    struct consensus_log log = make_log();
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(messages); i++) codec_put_message(&out, &messages[i], &log);
    assert_hex(&out, "8600010109020303020404059182000302c40163840002010902070608850003010902080307"
                     "070184000401090901080183000501090a8500020101020103c4078200910101910104c40173"
                     "840006010902080307");
    consensus_log_free(&log);
}

TEST(the_state_file) {
    struct consensus_log log = make_log();
    struct buffer out = {0};
    state_file_encode(&out, &(struct identity){11, 12, {13, 14, 15}, 16, {17, 18, "f"}}, &log);
    assert_hex(&out, "0288000b010c0283000d010e020f03100411051206c401660785000401030285000201010201"
                     "03c4078200910101910104c401730393820002010182000302c40163830004010202c4078200"
                     "9101019101040283b164ec526c5bbc");
    consensus_log_free(&log);
}

static void record(void *out, const struct address *to, const void *data, size_t size) {
    (void)to;
    buffer_append(out, data, size);
}

static void ignore_lease(void *context, uint64_t until_ms) {
    (void)context, (void)until_ms;
}

/* Hands a node's first message to itself back to its leasing. */
static void answer_own_request(struct leasing *leasing) {
    struct buffer sent = leasing->messenger->to_self;
    leasing->messenger->to_self = (struct buffer){0};
    struct wire_reader reader = wire_read(buffer_data(&sent), buffer_size(&sent));
    size_t size = 0;
    const char *data = wire_get_bytes(&reader, SIZE_MAX, &size);
    struct document document;
    struct control_message message;
    assert_true(messenger_open(leasing->messenger, document_open(&document, data, size), &message));
    leasing_receive(leasing, &message);
    assert_true(document_close(&document));
    assert_hex(&sent,
               "c41d8c0001012c0201030904010593014d050606116416ccc8130114021501c414880003012c020103"
               "0904010593014d0506061006");
}

/* Node 1 leads and is the only voter, so it sends every kind to itself. */
TEST(control_messages_and_knocks) {
    struct buffer out = {0};
    struct agent_host host = {
        .send_message = record, .publish_lease = ignore_lease, .context = &out};
    struct swim *swim = swim_create(&(struct swim_config){1, 9, 1, ipv4, 1, sizeof(struct peer)},
                                    &(struct swim_host){0}, 0);
    swim_set_self(swim, 33, NULL, 0, 0);
    const struct swim_member *self = swim_find_member(swim, 1);
    ((struct peer *)self->attachment)->gossip = self;
    struct local_node node = {
        .id = 1, .boot_id = 9, .now_ms = 100, .memory = {1 << 10, 2 << 10, true}, .swim = swim};
    struct view view = view_begin(&node, (struct generation){33, 1, 44});
    view.fsm = make_fsm();
    view.leader_id = 1;
    view_follow_map(&view);
    struct transport transport = {.host = &host};
    struct messenger messenger = {.view = &view, .transport = &transport};

    struct leasing leasing = leasing_begin(&messenger, &host, false);
    leasing_tick(&leasing, true);
    answer_own_request(&leasing);
    assert_hex(&messenger.to_self, "c41b8b0002012c0201030904010593014d0506061006116416ccc81209");

    leader_send_report(&messenger, &(struct data_report){44, 6, &(struct fill_report){4, 3, 1, 2},
                                                         1, &(uint64_t){8}, 1});
    struct command_outbox commands = {.messenger = &messenger};
    assert_null(command_outbox_add(&commands,
                                   &(struct admin_command){.kind = ADMIN_SET_COPIES, .number = 2}));
    command_outbox_repeat(&commands);
    messenger_send_number(&messenger, CONTROL_INVITE, 1, 55);
    assert_hex(&messenger.to_self,
               "c4228a0005012c0201030904010593014d05060610061191840004010302010302129108c418"
               "8a0007012c0201030904010593014d050606100311021206c414880008012c02010309040105"
               "93014d0506061037");

    struct obstacles obstacles = {.node = &node, .transport = &transport};
    swim_set_seeds(swim, &ipv6, 1);
    obstacles_knock(&obstacles, &(struct cluster_status){0});
    assert_hex(&out, "028301c4060a0000012bcc022103c412fd0000000000000000000000000000020050");

    const uint8_t numbers[] = {CONTROL_RAFT,    CONTROL_NO_LEASE,      CONTROL_PROMISE,
                               CONTROL_RELEASE, TRAFFIC_GOSSIP,        TRAFFIC_CONTROL,
                               ADMIN_DRAIN,     ADMIN_UNDRAIN,         ADMIN_REMOVE,
                               ADMIN_RECOVER,   ADMIN_SET_VALUE_LIMIT, ADMIN_FINISH_UPGRADE};
    assert_memory_equal(numbers, "\4\6\11\12\0\1\0\1\2\4\5\6", sizeof numbers);
    obstacles_free(&obstacles);
    leasing_free(&leasing);
    messenger_free(&messenger);
    transport_free(&transport);
    fsm_free(&view.fsm);
    swim_destroy(swim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gossip),
        cmocka_unit_test(a_profile_with_a_memory_file),
        cmocka_unit_test(a_profile_with_absent_workers),
        cmocka_unit_test(node_metadata),
        cmocka_unit_test(commands_and_snapshots),
        cmocka_unit_test(a_chain_of_last_copies),
        cmocka_unit_test(raft_messages),
        cmocka_unit_test(the_state_file),
        cmocka_unit_test(control_messages_and_knocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
