file(GLOB sources CONFIGURE_DEPENDS *.[ch] net/*.[ch] client/*.[ch] peer/*.[ch] admin/*.[ch])
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(node STATIC ${sources})
target_compile_definitions(node PUBLIC WARMRING_VERSION="${PROJECT_VERSION}")
target_link_libraries(node PUBLIC ring protocol replication PkgConfig::UV OpenSSL::SSL
                                  PkgConfig::MICROHTTPD PkgConfig::JANSSON)

include(admin/embed.cmake)

add_executable(warmring main.c)
target_link_libraries(warmring PRIVATE node)
set_target_properties(warmring PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
