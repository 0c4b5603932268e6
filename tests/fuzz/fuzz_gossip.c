/* Gossip packets: as an agent gets them from a peer, and as datagrams from a stranger. */
#include "node/peer/datagram_crypto.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/story.h"

static const struct keyring keyring = {.count = 1, .keys[0].gossip = {1}};
static const struct address stranger = {.port = 1};
static struct mismatch_log mismatches;
static struct datagram_crypto *receiver;

static void transmit(void *context, const struct address *to, const void *data, size_t size) {
    (void)to;
    if (context) fuzzer_add_seed(data, size);
}

static void deliver(void *context, const void *data, size_t size) {
    (void)context, (void)data, (void)size;
    abort(); /* nothing was sealed for this process */
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    story_seed_steps(STORY_PACKET);
    struct datagram_host host = {transmit, deliver, NULL};
    receiver = datagram_crypto_create(&keyring, &mismatches, &host);
    host.context = &host;
    struct datagram_crypto *sender = datagram_crypto_create(&keyring, &mismatches, &host);
    datagram_send(sender, &stranger, "sealed", 6, 0);
    datagram_crypto_destroy(sender);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    datagram_receive(receiver, &stranger, data, size, 0);
    story_continue(data, size, STORY_MESSAGE);
    return 0;
}
