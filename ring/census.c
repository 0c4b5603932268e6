#include "ring/census.h"

#include "base/sorted.h"

#include <stdlib.h>

/* Other versions are dropped silently. Raise PEER_WIRE_VERSION with it, which is logged. */
enum { CARD_VERSION = 2 };

bool lineage_succeeds(const struct lineage *later, const struct lineage *earlier) {
    if (later->family != earlier->family) return false;
    if (later->generation != earlier->generation) return later->generation > earlier->generation;
    return later->cluster_id > earlier->cluster_id;
}

void lineage_put(struct buffer *buffer, const struct lineage *lineage) {
    wire_put_uint(buffer, lineage->family);
    wire_put_uint(buffer, lineage->generation);
    wire_put_uint(buffer, lineage->cluster_id);
}

struct lineage lineage_get(struct wire_reader *reader) {
    struct lineage lineage = {.family = wire_get_uint(reader, UINT64_MAX)};
    lineage.generation = wire_get_uint(reader, INT64_MAX);
    lineage.cluster_id = wire_get_uint(reader, UINT64_MAX);
    if (!lineage.family != !lineage.cluster_id) wire_fail(reader);
    return lineage;
}

static void put_position(struct buffer *buffer, struct log_position position) {
    wire_put_uint(buffer, position.term);
    wire_put_uint(buffer, position.index);
}

static struct log_position get_position(struct wire_reader *reader) {
    struct log_position position = {.term = wire_get_uint(reader, UINT64_MAX)};
    position.index = wire_get_uint(reader, UINT64_MAX);
    return position;
}

void card_put(struct buffer *buffer, const struct card *card) {
    wire_put_uint(buffer, CARD_VERSION);
    lineage_put(buffer, &card->lineage);
    profile_put(buffer, &card->profile);
    settings_put(buffer, &card->settings);
    wire_put_uint(buffer, card->expect);
    wire_put_uint(buffer, card->blank);
    wire_put_uint(buffer, card->leaving);
    wire_put_uint(buffer, card->adrift);
    wire_put_uint(buffer, card->leaderless);
    wire_put_uint(buffer, card->disk_failing);
    put_position(buffer, card->last);
    put_position(buffer, card->committed);
    timelines_put(buffer, &card->timelines, TIMELINES_KEPT);
}

bool card_decode(const void *data, size_t size, struct card *card) {
    struct wire_reader reader = wire_read(data, size);
    if (wire_get_uint(&reader, UINT32_MAX) != CARD_VERSION) return false;
    card->lineage = lineage_get(&reader);
    card->profile = profile_get(&reader);
    card->settings = settings_get(&reader);
    card->expect = (uint32_t)wire_get_uint(&reader, UINT32_MAX);
    card->blank = wire_get_uint(&reader, 1);
    card->leaving = wire_get_uint(&reader, 1);
    card->adrift = wire_get_uint(&reader, 1);
    card->leaderless = wire_get_uint(&reader, 1);
    card->disk_failing = wire_get_uint(&reader, 1);
    card->last = get_position(&reader);
    card->committed = get_position(&reader);
    card->timelines = timelines_get(&reader);
    return wire_done(&reader) && (card->blank || card->lineage.family);
}

void census_free(struct census *census) {
    free(census->peers);
    *census = (struct census){0};
}

static uint64_t id_at(const void *peers, size_t index) {
    return ((const struct peer *)peers)[index].node_id;
}

struct peer *census_find(const struct census *census, uint64_t node_id) {
    size_t at = sorted_seek(census->peers, census->count, id_at, node_id);
    return at < census->count && census->peers[at].node_id == node_id ? &census->peers[at] : NULL;
}

struct peer *census_add(struct census *census, uint64_t node_id) {
    struct peer *peer = census_find(census, node_id);
    if (peer) return peer;
    size_t at = sorted_seek(census->peers, census->count, id_at, node_id);
    census->peers = must_realloc(census->peers, census->count + 1, sizeof *peer);
    peer = &census->peers[at];
    memmove(peer + 1, peer, (census->count++ - at) * sizeof *peer);
    *peer = (struct peer){.node_id = node_id};
    return peer;
}

void census_remove(struct census *census, uint64_t node_id) {
    struct peer *peer = census_find(census, node_id);
    if (peer)
        memmove(peer, peer + 1, (size_t)(census->peers + --census->count - peer) * sizeof *peer);
}

bool census_has_replaced(const struct census *census, uint64_t family, uint64_t node_id,
                         const char *name) {
    if (peer_is_live(census_find(census, node_id))) return false;
    for (uint32_t i = 0; i < census->count; i++) {
        const struct peer *peer = &census->peers[i];
        if (peer_is_live(peer) && peer->card.lineage.family == family &&
            strcmp(peer->card.profile.name, name) == 0)
            return true;
    }
    return false;
}
