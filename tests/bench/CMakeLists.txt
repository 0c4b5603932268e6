file(GLOB sources CONFIGURE_DEPENDS load/*.[ch])
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(load_parts STATIC ${sources})
target_link_libraries(load_parts PUBLIC base OpenSSL::SSL m)

add_executable(load load/main.c)
target_link_libraries(load PRIVATE load_parts)

add_executable(floor floor.c)
target_link_libraries(floor PRIVATE load_parts)

add_executable(stalls stalls.c)
target_link_libraries(stalls PRIVATE store)

set_target_properties(load floor stalls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_custom_target(bench DEPENDS load floor stalls)
