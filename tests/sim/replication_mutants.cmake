# Safeguards of the data plane; see sim_mutant in CMakeLists.txt.
sim_mutant(sim_without_lease_check replication/dataplane.c
  "atomic_store(&dataplane->lease_until_ms, until_ms)"
  "atomic_store(&dataplane->lease_until_ms, until_ms | UINT64_C(1) << 62)")
sim_mutant(sim_without_wait_for_backups replication/copies/commit.c
  "replica->is_required && !seq_reached(replica->acked_seq, seq)" "false")
sim_mutant(sim_without_resend replication/copies/resync.c "key_list_compact(&keys)"
  "key_list_clear(&keys)")
sim_mutant(sim_answering_refused_records replication/dispatch/tail_reply.c
  "copies_find(copies, number)->source != link" "false" tail_reply)
sim_mutant(sim_without_unlock_order replication/dispatch/issue_group.c
  "OP_DELETE && group->has_stores" "OP_DELETE && false")
sim_mutant(sim_overtaking_a_gat replication/dispatch/issue_group.c "!group->has_fetches ||"
  "true ||" order)
sim_mutant(sim_without_time_in_transit replication/link/peer_clock.c
  "MIN_OF(reading.other_ms, now_ms)" "now_ms")
sim_mutant(sim_without_backdating replication/copies/primary.c "late_ms > LIFETIME_SLACK_MS" "false")
sim_mutant(sim_with_late_writes replication/copies/primary.c "job->start_by_ms <= core->now_ms"
  "false" order)
sim_mutant(sim_with_one_credit replication/dispatch/batch.c
  "credit_kind_of_write(batch->value_bytes)" "CREDIT_LARGE" overload)
sim_mutant(sim_keeping_every_reply replication/dispatch/batch_results.c
  "stage_has_room(&batch->stage, size, batch_is_next(batch, job))" "true" overload)
sim_mutant(sim_outliving_a_delayed_flush replication/copies/backup.c
  "vnode->flush_ms <= core->now_ms" "false" lifetimes)

# Catching up.
sim_mutant(sim_without_missed_keys replication/copies/refill.c
  "key_list_add_all(&pass->keys, &vnode->missed.keys)" "key_list_clear(&pass->keys)")
sim_mutant(sim_missing_writes_in_flight replication/copies/missed_keys.c
  "key_list_add_all(&missed->keys, dirty)" "(void)dirty" catch_up)
sim_mutant(sim_keeping_uncommitted_writes replication/copies/backup.c
  "has_kept_copy && !opening->began_empty" "false" catch_up)
sim_mutant(sim_catching_up_past_a_flush replication/copies/copy_set.c "if (empties) missed_give_up"
  "if (false) missed_give_up" catch_up)
sim_mutant(sim_without_missed_keys_alone replication/copies/primary.c
  "copies_note_missed(copies, vnode, &request->key)" "(void)0" catch_up)
sim_mutant(sim_passing_on_no_missed_keys replication/copies/stream.c "if (has_others)"
  "if (has_others && false)" catch_up)

# -M, and parking.
sim_mutant(sim_ignoring_a_full_backup replication/copies/primary.c
  "request->options |= REQUEST_NO_GROWTH" "(void)0" no_evictions)
sim_mutant(sim_hiding_declined_records replication/copies/backup.c
  "else if (copies->core->config->never_evicts)" "else if (false)" no_evictions)
sim_mutant(sim_storing_the_same_item_again replication/copies/backup.c
  "own.kind != RECORD_PUT ||" "true ||" no_evictions)
sim_mutant(sim_overtaking_a_parked_write replication/dispatch/batch.c
  "return !job_is_write(job) && !(job->request.options" "return true || !(job->request.options"
  parking)
sim_mutant(sim_without_streamed_notes replication/copies/import.c
  "vnode->notes.is_lost ? notes_describe(&vnode->notes) : one"
  "(one.fingerprints.size = 0, one)" import)
sim_mutant(sim_importing_after_a_flush replication/copies/copy_set.c "if (empties) notes_lose"
  "if (false) notes_lose" import)
sim_mutant(sim_trusting_an_idle_link replication/link_upkeep.c
  "if (!link_is_from_gateway(link)) link_watch_clock" "if (false) link_watch_clock" failover)

# Warm restarts.
sim_mutant(sim_loading_no_missed_keys replication/copies/vnode_codec.c
  "copies_note_missed(copies, vnode, &key)" "(void)copies" warm_restart)
sim_mutant(sim_keeping_no_copy_of_a_loan replication/dispatch/loan.c "if (loan->copied_bytes) return"
  "if (loan->piece.iov_len) return" large_values)
sim_mutant(sim_omitting_a_refused_value replication/copies/stream.c
  "job->result.status == STATUS_OK &&" "")
sim_mutant(sim_skipping_a_link_of_the_chain replication/copies/missed_keys.c "copy->depth ||" "false ||"
  warm_restart)
sim_mutant(sim_hiding_a_catch_up_from_the_chain replication/copies/backup.c
  "copies_note_missed(copies, vnode, &record->key)" "(void)0" warm_restart)
