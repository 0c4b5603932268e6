/* `stats detail`: requests counted by the start of their key. Any thread may call. */
#pragma once

#include "base/buffer.h"
#include "store/request.h"

enum { PREFIXES_MAX = 1024 }; /* later ones are not counted */

struct prefixes;

/* A prefix is what comes before a key's first `delimiter`. `seed` is secret. */
struct prefixes *prefixes_create(char delimiter, uint64_t seed);
void prefixes_destroy(struct prefixes *prefixes);

void prefixes_add(struct prefixes *prefixes, const struct request *request, bool hit);
void prefixes_clear(struct prefixes *prefixes);

/* One PREFIX line for each. */
void prefixes_print(struct prefixes *prefixes, struct buffer *out);
