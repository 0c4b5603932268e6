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
target_link_libraries(sim PUBLIC sim_replication agent)

add_executable(simulate main.c)
target_link_libraries(simulate PRIVATE sim)

set(seeds 300)
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  string(REGEX REPLACE ".*/test_([a-z_]+)\\.c$" "test_sim_\\1" name ${source})
  add_executable(${name} ${source} scene.c)
  target_compile_definitions(${name} PRIVATE SIM_SEEDS=${seeds})
  target_link_libraries(${name} PRIVATE sim PkgConfig::CMOCKA m)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
