# replication/ is compiled again for the simulator, to call the store through tap.c.
function(sim_replication name kind)
  add_library(${name} ${kind} ${ARGN})
  target_compile_definitions(${name} PRIVATE store_read=tap_read store_write=tap_write)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(${name} PUBLIC store ring)
endfunction()

file(GLOB replication_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/replication/*.[ch])
sim_replication(sim_replication STATIC ${replication_sources})

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/test_[a-z_]+\\.c$")
list(FILTER sources EXCLUDE REGEX "/(main|scene)\\.c$")
add_library(sim OBJECT ${sources})
target_link_libraries(sim PUBLIC sim_replication ring)

add_library(sim_main OBJECT main.c)
target_link_libraries(sim_main PUBLIC base)
add_executable(simulate $<TARGET_OBJECTS:sim_main>)
target_link_libraries(simulate PRIVATE sim)

set(seeds 500)
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  string(REGEX REPLACE ".*/test_([a-z_]+)\\.c$" "test_sim_\\1" name ${source})
  add_executable(${name} ${source} scene.c)
  target_compile_definitions(${name} PRIVATE SIM_SEEDS=${seeds})
  target_link_libraries(${name} PRIVATE sim PkgConfig::CMOCKA m)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# A mutant is the simulator with one safeguard cut out of a copy of one source file. Its test passes
# only if the checker objects to what clients or copies hold, within a few thousand seeds.
# Given the name of a program of scenarios, it passes only if one of those fails.
function(sim_mutant name file text replacement)
  set(source ${PROJECT_SOURCE_DIR}/replication/${file})
  set(patched ${CMAKE_CURRENT_BINARY_DIR}/mutants/${name}.c)
  add_custom_command(
    OUTPUT ${patched}
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} -DPATCHED=${patched} "-DTEXT=${text}"
            "-DREPLACEMENT=${replacement}" -P ${CMAKE_CURRENT_SOURCE_DIR}/mutate.cmake
    DEPENDS ${source} mutate.cmake
    VERBATIM)
  # The patched object comes first on the link line, so the library's own is never used.
  sim_replication(${name}_patch OBJECT ${patched})
  if(ARGN)
    add_executable(${name} test_${ARGN}.c scene.c)
    target_link_libraries(${name} PRIVATE ${name}_patch sim PkgConfig::CMOCKA m)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "FAILED TEST|Test teardown failed")
    return()
  endif()
  add_executable(${name} $<TARGET_OBJECTS:sim_main>)
  target_link_libraries(${name} PRIVATE ${name}_patch sim)
  add_test(NAME ${name} COMMAND ${name} --first 1 4000)
  set(symptoms "stale value|flushed value|lost write|wrong lifetime|token of|copies disagree")
  string(APPEND symptoms "|overtook an earlier")
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "seed [0-9]+: (${symptoms})")
endfunction()

sim_mutant(sim_without_lease_check lanes.c
  "atomic_store(&lanes->lease_until_ms, until_ms)"
  "atomic_store(&lanes->lease_until_ms, until_ms | UINT64_C(1) << 62)")
sim_mutant(sim_without_wait_for_backups primary.c
  "follower->waited && !position_reached(follower->acked, settled)" "false")
sim_mutant(sim_without_resend primary.c
  "doubts_list(&doubts, lane->store" "doubts_list(&vnode->doubts, lane->store")
sim_mutant(sim_relaying_refused_records relay.c "lane->vnodes[number].source != link" "false")
sim_mutant(sim_without_unlock_order wave.c "OP_DELETE && wave->has_stores" "OP_DELETE && false")
sim_mutant(sim_overtaking_a_gat wave.c "!wave->has_fetches ||" "true ||" order)
sim_mutant(sim_without_time_in_transit peer_clock.c "MIN_OF(reading.other_ms, now_ms)" "now_ms")
sim_mutant(sim_without_backdating primary.c "late_ms > LIFETIME_SLACK_MS" "false")
sim_mutant(sim_with_late_writes primary.c "job->start_by_ms <= lane->now_ms" "false" order)
sim_mutant(sim_with_one_credit session.c "credit_kind_of_write(session->value_bytes)" "CREDIT_LARGE"
  overload)
sim_mutant(sim_keeping_every_reply session.c
  "stage_has_room(&session->stage, size, is_next(session, job))" "true" overload)
