/* An operator's commands. The node that took one repeats it to the leader until it sees it done. */
#pragma once

#include "ring/control/draft.h"
#include "ring/control/messenger.h"
#include "ring/control/status.h"

enum { MAX_PENDING_COMMANDS = 16 };

/* A command, with its node looked up. */
struct pending_command {
    enum admin_command_kind kind;
    uint64_t subject; /* a node id, or a setting's value */
    uint64_t until_ms;
    /* It is sent at least once even if the map already agrees with it, since an earlier command
     * that it countermands may still be on its way. */
    bool was_sent;
};

struct pending_commands {
    struct pending_command items[MAX_PENDING_COMMANDS];
    uint32_t count;
};

/* The commands that were given at this node. Set `messenger`, and zero the rest. */
struct command_outbox {
    struct messenger *messenger;
    struct pending_commands pending;
    uint64_t next_send_ms;
};

/* Any command but ADMIN_RECOVER. Returns NULL, or why it is refused. */
const char *command_outbox_add(struct command_outbox *outbox, const struct admin_command *command);
void command_outbox_repeat(struct command_outbox *outbox);

/* The commands that have reached the leader. */
struct command_inbox {
    struct pending_commands pending;
    uint64_t last_sender_id;
    uint32_t changed_epoch; /* the last that a command may have changed */
};

struct command_inbox command_inbox_begin(uint32_t epoch);

/* Returns whether the message was a command to carry out. */
bool command_inbox_receive(struct command_inbox *inbox, struct control_message *message);
void command_inbox_carry_out(struct command_inbox *inbox, struct draft *draft);
