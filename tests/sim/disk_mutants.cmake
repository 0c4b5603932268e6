# Safeguards of the disk tier; see sim_mutant in CMakeLists.txt.
sim_mutant(sim_checksum_without_serial store/disk/disk.c
  "{address, disk_segment_at(disk, address)->serial}" "{address}" disk)
sim_mutant(sim_without_value_checksum store/disk/disk_record.c
  "head.value_checksum == checksum_bytes(bytes + value_offset, head.value_size, 0)" "true" disk)
sim_mutant(sim_using_a_read_of_an_older_record store/fetch.c
  "disk_read_is_of(load->reads[i], address)" "load->reads[i]->address == address" disk)
sim_mutant(sim_trusting_a_stubs_hash store/commands.c
  "!key_equals(entry->key, entry->read->record.key, entry->read->record.key_size)" "false" disk)
sim_mutant(sim_reading_no_other_copy replication/core/core.c
  "placement->copies[i].in_sync &&" "false &&" disk)
sim_mutant(sim_asking_every_disk_again replication/dispatch/forward.c
  "UNLIKELY(reply->is_unreadable)" "false" disk)
sim_mutant(sim_refilling_no_stubs store/scan.c "!describe_stub(shard, item, meta, scan, &record)"
  "true" disk)
sim_mutant(sim_resending_a_stub_as_absent replication/copies/primary.c "if (is_on_disk)"
  "if (is_on_disk && false)" disk)
sim_mutant(sim_handing_over_dirty_keys replication/copies/roles.c "commit_forget_dirty_keys(vnode)"
  "(void)vnode" disk)
