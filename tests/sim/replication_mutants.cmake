# Safeguards of the data plane; see sim_mutant in CMakeLists.txt.
sim_mutant(sim_without_lease_check replication/dataplane.c
  "atomic_store(&lanes->lease_until_ms, until_ms)"
  "atomic_store(&lanes->lease_until_ms, until_ms | UINT64_C(1) << 62)")
sim_mutant(sim_without_wait_for_backups replication/primary.c
  "follower->waited && !position_reached(follower->acked, settled)" "false")
sim_mutant(sim_without_resend replication/primary.c
  "doubts_list(&doubts, lane->store" "doubts_list(&vnode->doubts, lane->store")
sim_mutant(sim_relaying_refused_records replication/relay.c "lane->vnodes[number].source != link" "false")
sim_mutant(sim_without_unlock_order replication/wave.c "OP_DELETE && wave->has_stores" "OP_DELETE && false")
sim_mutant(sim_overtaking_a_gat replication/wave.c "!wave->has_fetches ||" "true ||" order)
sim_mutant(sim_without_time_in_transit replication/peer_clock.c "MIN_OF(reading.other_ms, now_ms)" "now_ms")
sim_mutant(sim_without_backdating replication/primary.c "late_ms > LIFETIME_SLACK_MS" "false")
sim_mutant(sim_with_late_writes replication/primary.c "job->start_by_ms <= lane->now_ms" "false" order)
sim_mutant(sim_with_one_credit replication/batch.c "credit_kind_of_write(batch->value_bytes)" "CREDIT_LARGE"
  overload)
sim_mutant(sim_keeping_every_reply replication/batch.c
  "stage_has_room(&batch->stage, size, is_next(batch, job))" "true" overload)
