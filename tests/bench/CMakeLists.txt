file(GLOB sources CONFIGURE_DEPENDS load/*.[ch])
add_executable(load ${sources})
target_link_libraries(load PRIVATE base OpenSSL::SSL m)

add_executable(stalls stalls.c)
target_link_libraries(stalls PRIVATE store)

set_target_properties(load stalls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_custom_target(bench DEPENDS load stalls)
