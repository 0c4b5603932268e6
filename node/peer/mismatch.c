#include "node/peer/mismatch.h"

const char *mismatch_text(enum mismatch mismatch) {
    static const char *const texts[] = {
        [MISMATCH_VERSION] = "speaks another version of the peer protocol; run matching releases",
        [MISMATCH_OTHER_KEY] = "has a different cluster key; give both the same --key-file",
        [MISMATCH_THEY_LACK_KEY] = "has no cluster key; give both the same --key-file",
        [MISMATCH_WE_LACK_KEY] = "needs a cluster key; give both the same --key-file",
        [MISMATCH_GATEWAY_KEY] = "needs the cluster key for this, and a gateway key was given",
    };
    return texts[mismatch];
}

void mismatch_report(struct mismatch_log *log, const struct address *peer,
                     enum mismatch_source source, enum mismatch mismatch, uint64_t now_ms) {
    if (log_is_due(&log->next_ms, now_ms))
        log_line(&log->logger, LOG_LEVEL_WARNING, "not talking to %s: it %s",
                 (peer->port ? address_format(peer) : address_format_ip(peer)).text,
                 mismatch_text(mismatch));
    struct address known = *peer;
    if (source == MISMATCH_FROM_CALLER) known.port = 0;
    if (log->seen) log->seen(log->context, &known, mismatch);
}
