/* The eight bytes with which each kind of file that users name begins. */
#pragma once

#define ITEM_FILE_SIGNATURE "\x89WRITEM\n" /* a memory file or a dump */
#define TIER_FILE_SIGNATURE "\x89WRDISK\n"
