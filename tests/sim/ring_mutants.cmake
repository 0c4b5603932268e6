# Safeguards of the control plane; see sim_mutant in CMakeLists.txt.
sim_mutant(sim_settling_at_once ring/control/leader.c "agreed < voter_set_blocking(voters)" "agreed > 99")
sim_mutant(sim_settling_on_the_new_voters ring/control/leader.c "&view->fsm.previous->voters"
  "&view->fsm.current->voters" leases)
sim_mutant(sim_without_min_leased_epoch ring/lease/lease.c "given->items[i].epoch < epoch"
  "epoch == 0")
sim_mutant(sim_without_quiet_period ring/control/leasing.c
  "view_now_ms(view) < leasing->quiet_until_ms" "false" leases)
sim_mutant(sim_with_a_short_quiet_period ring/control/leasing.c
  "LEASE_MEMORY_MS(LEASE_LONGEST_MS)" "LEASE_MEMORY_MS(LEASE_SHORTEST_MS)" leases)
sim_mutant(sim_shortening_unnamed_leases ring/control/leasing.c "return length_ms &&"
  "return !length_ms ? LEASE_SHORTEST_MS :" leases)
sim_mutant(sim_counting_more_than_granted ring/control/leasing.c
  "granted_ms = get_length_ms(fields)" "granted_ms = LEASE_LONGEST_MS")
sim_mutant(sim_with_rigid_leases ring/lease/lease.c "until_ms > lease->until_ms" "false" leases)
sim_mutant(sim_waiting_for_a_dead_leader ring/raft/consensus.c "c->now_ms >= turn_ms" "false"
  healing)
sim_mutant(sim_probing_only_in_turn ring/agent.c "!asked_ms ||" "true ||" healing)
sim_mutant(sim_believing_a_refusal membership/swim.c
  "send_hello(swim, entry->member.node_id, to, now_ms)" "(void)0" healing)
sim_mutant(sim_granting_before_catching_up ring/control/leasing.c "!view->has_caught_up" "false"
  leases)
sim_mutant(sim_electing_restored_voters ring/control/rollback.c
  "view->has_caught_up || view->leading_since_ms" "true" restores)
sim_mutant(sim_needing_a_log_to_vote ring/raft/consensus_receive.c ".servers = self, .n = 1"
  ".servers = self, .n = 0" restores)
sim_mutant(sim_without_timelines ring/control/rollback.c "restarted && continuing <"
  "restarted > 99 && continuing <" restores)
sim_mutant(sim_joining_any_caller ring/control/bootstrap.c
  "join_list_leads_to(bootstrap->join_list, uuid)" "true" strangers)
sim_mutant(sim_with_weightless_majority ring/placement/voter_choice.c
  "is_weightless = !member->profile.weight" "is_weightless = false" quorum)
sim_mutant(sim_without_disk_probe ring/control/persistence.c
  "now_ms >= persistence->ended_ms + DISK_PROBE_MS" "false" quorum)
sim_mutant(sim_following_with_a_blank_disk ring/control/persistence.c
  "persistence->has_saved_no_map = persistence->saves_no_map" "(void)0" quorum)
sim_mutant(sim_rebuilding_a_full_cache ring/control/rebuild.c "outlook == REBUILD_EVICTS ||"
  "false ||" rebuild)
sim_mutant(sim_awaiting_no_stand_in ring/control/rebuild.c "|| takes_a_link_away(draft, i)" "|| false"
  warm_restart)
sim_mutant(sim_upgrading_at_once ring/control/upgrade.c "common_since_ms + UPGRADE_WAIT_MS"
  "common_since_ms" upgrade)
sim_mutant(sim_settling_before_a_drain_ends ring/control/leasing.c "if (holder_epoch < epoch)"
  "if (false)" leases)
sim_mutant(sim_benching_on_an_old_complaint ring/control/member_health.c
  "watch->no_lease_ms >= watch->blamed_ms + NO_LEASE_CONFIRM_MS" "true" leases)
