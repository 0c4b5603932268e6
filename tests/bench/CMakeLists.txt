file(GLOB sources CONFIGURE_DEPENDS load/*.[ch])
add_executable(load ${sources})
target_link_libraries(load PRIVATE base OpenSSL::SSL m)
set_target_properties(load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
