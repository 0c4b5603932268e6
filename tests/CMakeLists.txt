warmring_require(CMOCKA libcmocka-dev MODULES cmocka FROM 1.1)

# unit/LIBRARY/test_NAME.c is the program test_LIBRARY_NAME. The folder's other files are shared.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*/test_*.c)
foreach(source ${unit_tests})
  string(REGEX MATCH "unit/([a-z]+)/test_([a-z_0-9]+)\\.c$" _ ${source})
  set(library ${CMAKE_MATCH_1})
  set(name test_${library}_${CMAKE_MATCH_2})
  file(GLOB shared CONFIGURE_DEPENDS unit/${library}/*.c)
  list(REMOVE_ITEM shared ${unit_tests})
  add_executable(${name} ${source} ${shared})
  target_link_libraries(${name} PRIVATE ${library} PkgConfig::CMOCKA m)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_test(NAME test_module_order
  COMMAND ${CMAKE_COMMAND} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/module_order
          -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_C_COMPILER}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/modules/test_order.cmake)

add_subdirectory(sim)
add_subdirectory(fuzz)
add_subdirectory(bench)
