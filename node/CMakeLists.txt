file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.[ch])
list(FILTER sources EXCLUDE REGEX "/main\\.c$|/protocol/")
add_library(node STATIC ${sources})
target_compile_definitions(node PUBLIC WARMRING_VERSION="${PROJECT_VERSION}")
target_link_libraries(node PUBLIC ring protocol replication PkgConfig::UV OpenSSL::SSL
                                  PkgConfig::MICROHTTPD PkgConfig::JANSSON)

include(http/embed.cmake)

add_executable(warmring main.c)
target_link_libraries(warmring PRIVATE node)
set_target_properties(warmring PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
