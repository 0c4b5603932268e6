/* The text commands that do not reach the store. Private to this folder. */
#pragma once

#include "node/protocol/syntax.h"

/* `name` is the line's first word. */
bool text_parse_command(struct parse *parse, struct word name);

/* Takes the place of every other command until the client has logged in. */
bool text_parse_login(struct parse *parse, struct word name);
