/* What is checked, said and asked before a change that may cost items. */
#pragma once

#include "node/cli/cli.h"

/* Each returns OUTCOME_OK if the change may go ahead. */

/* For a drain or a removal. It says what the other nodes will evict. Without a terminal there is
 * nobody to ask, and it goes ahead. */
enum outcome confirm_room(struct cli *cli, const struct admin_command *command);

/* Without a terminal, it needs --yes. */
enum outcome confirm_recovery(struct cli *cli);

/* Like -I, the limit may be at most half of the memory of each node that holds items. */
enum outcome confirm_value_limit(struct cli *cli, uint32_t bytes);

/* Without a terminal, it needs --yes. */
enum outcome confirm_deletion(struct cli *cli);

/* It waits for the answer even without a terminal, so that a script can move the clients first. */
enum outcome confirm_import(struct cli *cli);
