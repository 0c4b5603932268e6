cmake_minimum_required(VERSION 3.22)
project(warmring VERSION 0.1.0 LANGUAGES C)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

# One library for each source folder, so that the link graph says what each may use.
function(warmring_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.[ch])
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

warmring_library(base base PkgConfig::MSGPACK PkgConfig::XXHASH Threads::Threads)
target_include_directories(base PUBLIC ${PROJECT_SOURCE_DIR})
warmring_library(store store base)
warmring_library(membership membership base)
warmring_library(ring ring base PkgConfig::RAFT)
warmring_library(replication replication base store ring)
warmring_library(agent node/agent membership ring)
warmring_library(protocol node/protocol store OpenSSL::Crypto)

add_subdirectory(node)
include(cmake/install.cmake)

if(WARMRING_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
