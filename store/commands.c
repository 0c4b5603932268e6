/* The meaning of each command, as in memcached 1.6. */
#include "store/counter.h"
#include "store/fetch.h"
#include "store/records.h"
#include "store/repack.h"
#include "store/sizing.h"
#include "store/spill.h"
#include "store/survey.h"

enum {
    TOKEN_VNODE_SHIFT = 40,  /* keeps tokens below 2^53 while the counters are below 2^52 */
    MAX_COUNTER_BYTES = 256, /* a longer value is not a number, whatever the page size */
};

/* A write in progress. */
struct write_command {
    struct store_entry entry;
    const struct request *request;
    struct result *result;
    struct item_change change;
};

static bool has(const struct request *request, enum request_option option) {
    return request->options & option;
}

static uint32_t max_value_bytes(const struct store_entry *entry) {
    return atomic_load_explicit(&entry->shard->store->max_value_bytes, memory_order_relaxed);
}

/* Forced packing goes the sample's way, so that it costs other stores nothing. */
NOINLINE static void take_sample(struct shard *shard, const struct request *request) {
    const struct key *key = &request->key;
    if (shard->requests.events) survey_note_request(shard, request);
    shard->until_sample = hot_keys_sample(&shard->hot_keys, key, &shard->random);
    if (shard->store->config.compression != COMPRESSION_FORCED) return;
    shard->until_sample = 1;
    repack_by_force(shard, key);
}

static void start(struct store *store, const struct request *request, uint64_t now_ms,
                  struct store_entry *entry) {
    struct shard *shard = shard_enter(store, request->key.vnode, now_ms);
    if (UNLIKELY(!--shard->until_sample)) take_sample(shard, request);
    if (entry_find(entry, shard, &request->key))
        relaxed_add(&shard->expired_gets, request->op == OP_GET);
}

static bool extends(const struct request *request) {
    return request->op == OP_APPEND || request->op == OP_PREPEND;
}

/* Another copy may then have let the item expire by the time that a touch reaches it. So that copy
 * is sent the whole item. */
static bool expires_soon(const struct store_entry *entry) {
    return entry->item->deadline <= entry_deadline(entry, TOUCH_MARGIN_MS);
}

/* A request that only replaces or removes the item trusts the stub's hash, and never waits. */
static bool needs_record(const struct request *request) {
    if (request->op == OP_DELETE) return has(request, REQUEST_INVALIDATE);
    return request->op != OP_SET && request->op != OP_REPLACE;
}

/* As `parks`, for an item on disk. A write cannot go to another copy, so it sits out a stall,
 * and then evicts an item that it cannot read. */
NOINLINE static bool parks_for_disk(struct store_entry *entry, const struct request *request,
                                    bool is_read, struct result *result) {
    if (!needs_record(request) || (is_read && entry->item->tombstone)) return false;
    struct shard *shard = entry->shard;
    const struct item *stub = entry->item;
    bool reads = request->op == OP_GET && has(request, REQUEST_VALUE);
    bool needs_value = reads || extends(request) || request->op == OP_INCR ||
                       request->op == OP_DECR ||
                       (has(request, REQUEST_TOUCH) && expires_soon(entry));
    struct fetch_terms terms = {needs_value, .patience_ms = is_read ? 0 : DISK_STALL_MS};
    struct load *load = fetch_park(shard, &stub, 1, request->load, terms);
    if (load) {
        *result = (struct result){.status = STATUS_PARKED, .load = load};
        return true;
    }
    enum fetch_outcome outcome = fetch_find(shard, stub, request->load, &entry->read);
    if (outcome == FETCH_UNREADABLE && is_read) {
        *result = (struct result){.status = STATUS_UNREADABLE};
        return true;
    }
    if (outcome != FETCH_GOOD ||
        !key_equals(entry->key, entry->read->record.key, entry->read->record.key_size))
        entry_evict(entry);
    else if (reads && !has(request, REQUEST_NO_BUMP) &&
             policy_recalls(*slot_meta(entry->place.slot),
                            pools_tick(&shard->store->pools, entry_pool(entry))))
        entry_recall(entry);
    return false;
}

/* Whether the request must wait for its item's bytes. If so, it has its result. */
static bool parks(struct store_entry *entry, const struct request *request, bool is_read,
                  struct result *result) {
    if (LIKELY(!entry->item || !entry->item->packed)) return false;
    if (item_is_stub(entry->item)) return parks_for_disk(entry, request, is_read, result);
    bool reads = request->op == OP_GET && request_wants_bytes(request, entry->item->token);
    if (!reads && !extends(request)) return false;
    struct load *ready = request->load;
    struct load *load = unpack_park(entry->shard, entry->item, &ready);
    if (load) *result = (struct result){.status = STATUS_PARKED, .load = load};
    entry->load = ready;
    return load != NULL;
}

static int32_t seconds_left(const struct store_entry *entry) {
    uint64_t deadline = entry->item->deadline;
    if (deadline == DEADLINE_NEVER) return -1;
    if (deadline <= entry->shard->tick) return 0;
    return (int32_t)MIN_OF((deadline * EXPIRY_TICK_MS - entry->shard->now_ms + 999) / 1000,
                           INT32_MAX);
}

static void describe(const struct store_entry *entry, struct result *result) {
    result->value.size = entry_value_size(entry);
    result->token = entry->item->token;
    result->flags = entry_flags(entry);
    result->ttl_s = seconds_left(entry);
}

static bool would_win(const struct store_entry *entry, const struct request *request) {
    if (LIKELY(!has(request, REQUEST_CLAIM | REQUEST_RECACHE)) || entry->item->claimed)
        return false;
    if (entry->item->stale) return true;
    return has(request, REQUEST_RECACHE) && entry->item->deadline != DEADLINE_NEVER &&
           seconds_left(entry) < request->recache_s;
}

/* Answers a get or an inspection from the item as it is, and counts the use. */
static void serve(struct store_entry *entry, const struct request *request, struct result *result) {
    const struct item *item = entry->item;
    describe(entry, result);
    uint32_t marks = 0;
    if (!request_is_plain_get(request)) {
        result->prior_ttl_s = result->ttl_s;
        result->idle_s = entry_idle_s(entry);
        marks = (item->stale ? RESULT_STALE : 0U) | (item->claimed ? RESULT_CLAIMED : 0U) |
                (item->fetched ? RESULT_HIT_BEFORE : 0U);
    }
    if (request_wants_bytes(request, item->token)) {
        entry_borrow_value(entry, true, &result->value);
        marks |= RESULT_BYTES;
    }
    if (request->op == OP_GET && !has(request, REQUEST_NO_BUMP) && entry_use(entry))
        marks |= RESULT_TOUCH_NOTICE;
    result->marks = (uint8_t)marks;
}

static void run_read(struct store_entry *entry, const struct request *request,
                     struct result *result) {
    *result = (struct result){0};
    if (!entry_visible(entry)) {
        entry_count_miss(entry);
        bool creates = has(request, REQUEST_VIVIFY) && !entry->item;
        result->status = creates ? STATUS_NEEDS_WRITE : STATUS_MISS;
    } else if (would_win(entry, request)) {
        result->status = STATUS_NEEDS_WRITE;
    } else {
        relaxed_add(&entry->shard->pools.own[entry_pool(entry)].hits, request->op == OP_GET);
        serve(entry, request, result);
    }
}

/* Given a constant, the compiler leaves out all that a plain get does not need. */
FLATTEN void store_read(struct store *store, const struct request *request, uint64_t now_ms,
                        struct result *result) {
    static const struct request plain_get = {.op = OP_GET, .options = REQUEST_VALUE};
    struct store_entry entry;
    start(store, request, now_ms, &entry);
    if (parks(&entry, request, true, result)) return;
    if (sizing_wants(entry.shard, &request->key) && request->op == OP_GET)
        sizing_note_use(&entry, true);
    if (LIKELY(request_is_plain_get(request)))
        run_read(&entry, &plain_get, result);
    else
        run_read(&entry, request, result);
}

uint32_t store_peek_size(struct store *store, const struct key *key, uint64_t now_ms) {
    struct store_entry entry;
    entry_find(&entry, shard_enter(store, key->vnode, now_ms), key);
    return entry_visible(&entry) ? item_value_size(entry.item) : 0;
}

bool store_is_on_disk(struct store *store, const struct key *key, uint64_t now_ms) {
    struct store_entry entry;
    entry_find(&entry, shard_enter(store, key->vnode, now_ms), key);
    return entry.item && item_is_stub(entry.item);
}

static uint64_t issue_token(const struct write_command *command) {
    const struct request *request = command->request;
    if (has(request, REQUEST_NEW_TOKEN) && request->new_token) return request->new_token;
    uint64_t vnode = request->key.vnode;
    return command->entry.shard->store->next_tokens[vnode]++ + (vnode << TOKEN_VNODE_SHIFT);
}

static void set_lifetime(const struct write_command *command, int32_t ttl_s,
                         struct item_attributes *attributes) {
    uint32_t persistent_ttl_s = command->entry.shard->store->config.persistent_ttl_s;
    bool persistent = ttl_s == TTL_FOREVER || (ttl_s > 0 && (uint32_t)ttl_s >= persistent_ttl_s);
    attributes->pool = persistent ? POOL_PERSISTENT : POOL_EXPIRING;
    attributes->deadline = entry_deadline(&command->entry, ttl_s * INT64_C(1000));
}

/* Only set, replace and cas are jittered. Clients use add, touch and meta leases as timed locks. */
static void jitter_lifetime(const struct write_command *command,
                            struct item_attributes *attributes) {
    struct shard *shard = command->entry.shard;
    int32_t ttl_s = command->request->ttl_s;
    uint64_t percent = MIN_OF(shard->store->config.ttl_jitter, 99);
    if (LIKELY(!percent) || ttl_s < JITTER_FROM_S || command->request->op == OP_ADD) return;
    uint64_t most_ticks = (uint64_t)ttl_s * 10 * percent / EXPIRY_TICK_MS;
    attributes->deadline -= random_next(&shard->random) % most_ticks;
}

static enum status put(struct write_command *command, struct item_draft *draft) {
    draft->attributes.token = issue_token(command);
    if (!entry_put(&command->entry, draft)) return STATUS_NO_MEMORY;
    command->change.kind = RECORD_PUT;
    return STATUS_OK;
}

/* Creates the item that a request with REQUEST_VIVIFY did not find. */
static enum status vivify(struct write_command *command, struct item_draft *draft) {
    if (command->entry.item) return STATUS_NOT_STORED;
    set_lifetime(command, command->request->vivify_ttl_s, &draft->attributes);
    enum status status = put(command, draft);
    if (status != STATUS_OK) return status;
    command->result->marks = RESULT_CREATED;
    command->result->prior_ttl_s = seconds_left(&command->entry);
    return STATUS_OK;
}

static void touch_if_asked(struct write_command *command) {
    if (!has(command->request, REQUEST_TOUCH) || command->result->marks & RESULT_CREATED) return;
    struct item_attributes attributes = entry_attributes(&command->entry);
    if (expires_soon(&command->entry) && entry_has_value(&command->entry))
        command->change.kind = RECORD_PUT;
    set_lifetime(command, command->request->ttl_s, &attributes);
    entry_amend(&command->entry, &attributes);
}

NOINLINE static enum status run_get(struct write_command *command) {
    struct store_entry *entry = &command->entry;
    const struct request *request = command->request;
    uint8_t marks = 0;
    if (entry_visible(entry)) {
        relaxed_add(&entry->shard->pools.own[entry_pool(entry)].hits, request->op == OP_GET);
        if (would_win(entry, request)) marks = RESULT_WON;
    } else {
        entry_count_miss(entry);
        if (!has(request, REQUEST_VIVIFY) || vivify(command, &(struct item_draft){0}) != STATUS_OK)
            return STATUS_MISS;
        marks = RESULT_WON | RESULT_CREATED;
    }
    serve(entry, request, command->result);
    command->result->marks |= marks;
    command->result->marks &= (uint8_t)~RESULT_TOUCH_NOTICE; /* the record tells the other copies */
    if (marks & RESULT_WON) entry->item->claimed = true;
    touch_if_asked(command);
    return STATUS_OK;
}

static struct value value_of(const struct request *request) {
    return (struct value){.data = request->value, .size = request->value_size};
}

/* The Enyim client's text `cas` sends only that much of a token. */
static bool is_low_half(const struct request *request, uint64_t token) {
    return has(request, REQUEST_LOW_TOKEN) && request->token && request->token == (uint32_t)token;
}

static enum status run_store(struct write_command *command) {
    struct store_entry *entry = &command->entry;
    const struct request *request = command->request;
    const struct item *old = entry_visible(entry);
    bool compares = has(request, REQUEST_COMPARE) && request->op != OP_ADD;
    bool always = request->op == OP_SET && !compares && entry->growth == GROWTH_ANY;
    struct item_draft draft = {.halves = {value_of(request)}, .flags = request->flags};
    set_lifetime(command, request->ttl_s, &draft.attributes);
    jitter_lifetime(command, &draft.attributes);

    if (request->op == OP_ADD && entry->item) {
        struct item_attributes unchanged = entry_attributes(entry);
        entry_amend(entry, &unchanged); /* a contended lock is in use */
        return STATUS_NOT_STORED;
    }
    if (!old && compares) return STATUS_MISS;
    if (!old && request->op == OP_REPLACE) return STATUS_NOT_STORED;
    if (compares && request->token != old->token && !is_low_half(request, old->token)) {
        if (!has(request, REQUEST_INVALIDATE) || !request->token || request->token > old->token)
            return STATUS_EXISTS;
        draft.attributes = entry_attributes(entry);
        draft.attributes.stale = true;
        draft.attributes.fetched = false;
    }
    enum status status = put(command, &draft);
    if (LIKELY(status == STATUS_OK) || !always) return status;

    /* As in memcached, a refused set removes the old value. */
    command->change.kind = RECORD_PUT;
    return entry_put_instead(entry, &draft) ? STATUS_OK : STATUS_NO_MEMORY;
}

/* For append, prepend, incr and decr, token 0 compares nothing. */
static bool token_differs(const struct write_command *command) {
    const struct request *request = command->request;
    return has(request, REQUEST_COMPARE) && request->token &&
           request->token != command->entry.item->token;
}

/* A new item that keeps the old one's flags and lifetime. */
static struct item_draft draft_successor(const struct store_entry *entry) {
    return (struct item_draft){
        .attributes = {.deadline = entry->item->deadline, .pool = entry_pool(entry)},
        .flags = entry_flags(entry)};
}

NOINLINE static enum status run_extend(struct write_command *command) {
    struct store_entry *entry = &command->entry;
    const struct request *request = command->request;
    if (!entry_visible(entry)) {
        if (!has(request, REQUEST_VIVIFY)) return STATUS_NOT_STORED;
        return vivify(command,
                      &(struct item_draft){.halves = {value_of(request)}, .flags = request->flags});
    }
    if (token_differs(command)) return STATUS_EXISTS;
    if ((uint64_t)entry_value_size(entry) + request->value_size > max_value_bytes(entry))
        return STATUS_NOT_STORED;

    struct item_draft draft = draft_successor(entry);
    draft.attributes.token = issue_token(command);
    bool at_start = request->op == OP_PREPEND;
    if (!entry_extend(entry, value_of(request), at_start, &draft)) return STATUS_NOT_STORED;
    command->change.kind = at_start ? RECORD_PREPEND : RECORD_APPEND;
    if (entry->read && request->value_size) /* other copies probably have the item on disk too */
        command->change.kind = RECORD_PUT;
    command->change.added = value_of(request);
    return STATUS_OK;
}

/* If there is no memory for the tombstone, the item must still go. */
static void leave_tombstone(struct write_command *command) {
    struct item_draft draft = {.attributes.tombstone = true};
    set_lifetime(command, command->request->ttl_s, &draft.attributes);
    draft.attributes.pool = POOL_EXPIRING;
    entry_remove(&command->entry);
    put(command, &draft);
}

NOINLINE static enum status run_delete(struct write_command *command) {
    struct store_entry *entry = &command->entry;
    const struct request *request = command->request;
    const struct item *old = entry_visible(entry);
    if (old && has(request, REQUEST_COMPARE) && request->token != old->token) return STATUS_EXISTS;
    if (has(request, REQUEST_TOMBSTONE) && request->ttl_s > 0) {
        leave_tombstone(command);
        return old ? STATUS_OK : STATUS_MISS;
    }
    if (!old) return STATUS_MISS;

    if (has(request, REQUEST_EMPTY)) {
        struct item_draft draft = {.attributes.stale = has(request, REQUEST_INVALIDATE),
                                   .flags = request->flags};
        set_lifetime(command, request->ttl_s, &draft.attributes);
        return put(command, &draft);
    }
    if (has(request, REQUEST_INVALIDATE)) {
        struct item_attributes attributes = entry_attributes(entry);
        attributes.token = issue_token(command);
        attributes.stale = true;
        attributes.claimed = false;
        entry_amend(entry, &attributes);
        touch_if_asked(command);
    } else {
        entry_remove(entry);
    }
    return STATUS_OK;
}

/* A number that is no longer than the old value takes its place, padded with spaces. */
static enum status update_counter(struct write_command *command) {
    struct store_entry *entry = &command->entry;
    const struct request *request = command->request;
    uint32_t old_size = entry_value_size(entry);
    if (!old_size) return STATUS_NON_NUMERIC;
    if (token_differs(command)) return STATUS_EXISTS;
    uint64_t number;
    if (old_size > MAX_COUNTER_BYTES ||
        !counter_parse(entry_value(entry, false).data, old_size, &number))
        return STATUS_NON_NUMERIC;
    number =
        request->op == OP_INCR ? number + request->delta : number - MIN_OF(number, request->delta);
    command->result->number = number;

    char text[MAX_COUNTER_BYTES];
    uint32_t size = counter_print(number, text);
    struct item_draft draft = draft_successor(entry);
    if (size <= old_size) {
        memset(text + size, ' ', old_size - size);
        size = old_size;
        draft.attributes = entry_attributes(entry);
    }
    draft.attributes.freq = 1; /* its value has been read */
    draft.halves[0] = (struct value){.data = text, .size = size};
    return put(command, &draft);
}

NOINLINE static enum status run_arithmetic(struct write_command *command) {
    const struct request *request = command->request;
    enum status status = STATUS_MISS;
    if (entry_visible(&command->entry)) {
        status = update_counter(command);
    } else if (has(request, REQUEST_VIVIFY)) {
        char digits[COUNTER_MAX_DIGITS];
        struct value value = {.data = digits, .size = counter_print(request->initial, digits)};
        command->result->number = request->initial;
        status = vivify(command, &(struct item_draft){.halves = {value}});
    }
    if (status == STATUS_OK) touch_if_asked(command);
    return status;
}

static enum status run(struct write_command *command) {
    const struct request *request = command->request;
    if (UNLIKELY(request->value_size > max_value_bytes(&command->entry))) {
        if (request->op == OP_SET && !has(request, REQUEST_COMPARE) &&
            entry_visible(&command->entry))
            entry_remove(&command->entry);
        return STATUS_TOO_LARGE;
    }
    switch (request->op) {
    case OP_GET:
    case OP_INSPECT:
        return run_get(command);
    case OP_SET:
    case OP_ADD:
    case OP_REPLACE:
        return run_store(command);
    case OP_APPEND:
    case OP_PREPEND:
        return run_extend(command);
    case OP_DELETE:
        return run_delete(command);
    default:
        CHECK(request->op == OP_INCR || request->op == OP_DECR);
        return run_arithmetic(command);
    }
}

NOINLINE FLATTEN void store_write(struct store *store, const struct request *request,
                                  uint64_t now_ms, struct result *result, struct record *record) {
    struct write_command command; /* an initialiser would zero all of it, at a cost that shows */
    command.request = request;
    command.result = result;
    command.change = (struct item_change){.kind = RECORD_AMEND};
    struct store_entry *entry = &command.entry;
    struct load *pause =
        UNLIKELY(store->disk) && request->value_size ? spill_pause(store, request->load) : NULL;
    if (UNLIKELY(pause)) {
        *result = (struct result){.status = STATUS_PARKED, .load = pause};
        return;
    }
    start(store, request, now_ms, entry);
    if (parks(entry, request, false, result)) return;
    entry->growth = record && store->reserve_pages ? GROWTH_OUTSIDE_RESERVE : GROWTH_ANY;
    if (UNLIKELY(has(request, REQUEST_NO_GROWTH))) entry->growth = GROWTH_NONE;
    *result = (struct result){0};
    if (entry->item) command.change.base_token = entry->item->token;
    if (entry_visible(entry)) result->prior_ttl_s = seconds_left(entry);

    enum status status = run(&command);
    if (status != STATUS_OK)
        *result = (struct result){.status = (uint8_t)status};
    else if (entry_visible(entry))
        describe(entry, result);
    if (sizing_wants(entry->shard, &request->key))
        sizing_note_write(entry, request->op == OP_DELETE);
    if (result->marks & RESULT_BYTES) command.change.lent = &result->value;
    if (record) records_describe(entry, &command.change, record);
}
