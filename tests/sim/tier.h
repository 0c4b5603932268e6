/* A machine's disk tier: its files, which outlast its processes, and what goes wrong with them.
 *
 * It plays the part of node/disk/tier_files.h. The data directory is another disk; see faults.h. */
#pragma once

#include "tests/sim/process.h"

enum tier_fault {
    TIER_SLOW,
    TIER_HANGS,
    TIER_FAILS_READS,
    TIER_FAILS_WRITES, /* after a part of their bytes */
    TIER_IS_FULL,      /* writes fail beyond what a file has already taken */
    TIER_TEARS_WRITES, /* from here on the disk reports no error */
    TIER_LOSES_WRITES,
    TIER_FLIPS_BITS, /* in what it reads */
    TIER_FAULTS,
};

enum { TIER_MOST_FILES = 2, TIER_ALL_FILES = (1 << TIER_MOST_FILES) - 1 };

/* The machine's next process, and all later ones, have a disk tier. */
void tier_install(struct node *node, uint32_t file_count, uint64_t file_bytes);

/* `files` has a bit for each that is struck. A duration of 0 ends the fault. */
void tier_spoil(struct node *node, enum tier_fault fault, uint32_t files, uint64_t duration_ns);

/* From now on, the machine's tier has a fault now and then. The cluster must take no notice. */
void tier_churn(struct node *node);

/* For a new store. It has no files if the machine has no tier. */
struct disk_config tier_open(struct process *process);

/* The store's label in the first file that has one, or 0. */
uint64_t tier_found_label(const struct node *node);

/* Finishes the store's writes at once, as before a save, unless their file hangs. */
void tier_flush(struct process *process);

/* Fails all that is unfinished. A write that was under way is torn, and without power so are those
 * that had not left the page cache. */
void tier_close(struct process *process);

/* Fails the world if the running store has refused a record from a tier that never had a fault. */
void tier_judge(const struct process *process);

/* Locked. As store_export, but an item on disk is given as it was written, whatever has become of
 * those bytes since. The record lasts until the next call. */
void tier_export(const struct process *process, const struct key *key, uint64_t now_ms,
                 struct record *record);

/* Whether the running node has the key's item, and has it on disk. */
bool tier_holds(const struct node *node, uint32_t key);
