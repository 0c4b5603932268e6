# replication/ is compiled again for the simulator, to call the store through tap.c.
function(sim_replication name kind)
  add_library(${name} ${kind} ${ARGN})
  target_compile_definitions(${name} PRIVATE store_read=tap_read store_write=tap_write)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(${name} PUBLIC store ring)
endfunction()

file(GLOB_RECURSE replication_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/replication/*.[ch])
# This one's reads only look at sizes, and serve nobody.
set_source_files_properties(${PROJECT_SOURCE_DIR}/replication/core/core.c
  PROPERTIES COMPILE_OPTIONS -Ustore_read)
sim_replication(sim_replication STATIC ${replication_sources})

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/test_[a-z_]+\\.c$")
list(FILTER sources EXCLUDE REGEX "/(main|scene)\\.c$")
add_library(sim OBJECT ${sources} ${PROJECT_SOURCE_DIR}/node/worker/pending_loads.c)
target_link_libraries(sim PUBLIC sim_replication ring)

add_library(sim_main OBJECT main.c)
target_link_libraries(sim_main PUBLIC base)
add_executable(simulate $<TARGET_OBJECTS:sim_main>)
target_link_libraries(simulate PRIVATE sim)

set(seeds 500)
if(WARMRING_SANITIZE)
  set(seeds 200)
endif()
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
  set(source ${PROJECT_SOURCE_DIR}/${file})
  set(patched ${CMAKE_CURRENT_BINARY_DIR}/mutants/${name}.c)
  add_custom_command(
    OUTPUT ${patched}
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} -DPATCHED=${patched} "-DTEXT=${text}"
            "-DREPLACEMENT=${replacement}" -P ${CMAKE_CURRENT_SOURCE_DIR}/mutate.cmake
    DEPENDS ${source} mutate.cmake
    VERBATIM)
  # The patched object comes first on the link line, so the library's own is never used.
  if(file MATCHES "^store/")
    add_library(${name}_patch OBJECT ${patched})
    target_link_libraries(${name}_patch PUBLIC store)
  else()
    sim_replication(${name}_patch OBJECT ${patched})
  endif()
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
  string(APPEND symptoms "|overtook an earlier|stale lease|bad ring|value that nobody wrote")
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "seed [0-9]+: (${symptoms})")
endfunction()

# Mutants test the checker, to which a sanitizer adds only time.
if(NOT WARMRING_SANITIZE)
  include(replication_mutants.cmake)
  include(ring_mutants.cmake)
  include(disk_mutants.cmake)
endif()
