# Safeguards of the data plane; see sim_mutant in CMakeLists.txt.
sim_mutant(sim_without_lease_check replication/dataplane.c
  "atomic_store(&dataplane->lease_until_ms, until_ms)"
  "atomic_store(&dataplane->lease_until_ms, until_ms | UINT64_C(1) << 62)")
sim_mutant(sim_without_wait_for_backups replication/copies/commit.c
  "replica->is_required && !seq_reached(replica->acked_seq, seq)" "false")
sim_mutant(sim_without_resend replication/copies/resync.c "key_list_compact(&keys)"
  "key_list_clear(&keys)")
sim_mutant(sim_answering_refused_records replication/dispatch/tail_reply.c
  "copies_find(copies, number)->source != link" "false")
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
