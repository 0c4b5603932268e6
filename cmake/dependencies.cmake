# Every dependency is a package of the distribution.
set(setup_advice "On Debian 12, Debian 13 and Ubuntu 24.04, deploy/setup installs what is needed.")

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
  message(FATAL_ERROR "pkg-config is missing (package pkgconf).\n${setup_advice}")
endif()

# Defines the target PkgConfig::NAME from the first of the pkg-config MODULES that is installed,
# or stops with the cause. Its version must be at least FROM and, if given, less than BELOW.
function(warmring_require name package)
  cmake_parse_arguments(PARSE_ARGV 2 wanted "" "FROM;BELOW" MODULES)
  unset(${name}_FOUND CACHE) # or an upgrade would go unseen
  pkg_search_module(${name} QUIET IMPORTED_TARGET GLOBAL ${wanted_MODULES})
  list(GET wanted_MODULES 0 module)
  set(range "${wanted_FROM} or later")
  if(wanted_BELOW)
    string(APPEND range ", before ${wanted_BELOW}")
  endif()

  if(NOT ${name}_FOUND)
    set(cause "is missing")
  elseif(${name}_VERSION VERSION_LESS wanted_FROM)
    set(cause "${${name}_VERSION} is too old")
  elseif(wanted_BELOW AND ${name}_VERSION VERSION_GREATER_EQUAL wanted_BELOW)
    set(cause "${${name}_VERSION} is too new")
  else()
    return()
  endif()
  message(FATAL_ERROR "${module} ${cause}: warmring needs ${range} (package ${package}).\n"
                      "${setup_advice}")
endfunction()

# Older libraft has no raft_step and has a safety flaw. Newer libraft changes who owns memory.
warmring_require(RAFT libraft-dev MODULES raft FROM 0.22 BELOW 0.23)
warmring_require(UV libuv1-dev MODULES libuv FROM 1.44)
warmring_require(MSGPACK libmsgpack-dev MODULES msgpack-c msgpack FROM 4.0)
# The .pc file of msgpack-c 6.0.1 gives the relative path "include", which CMake refuses.
list(FILTER MSGPACK_INCLUDE_DIRS INCLUDE REGEX "^/")
set_property(TARGET PkgConfig::MSGPACK PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${MSGPACK_INCLUDE_DIRS})
warmring_require(XXHASH libxxhash-dev MODULES libxxhash FROM 0.8)
warmring_require(ZSTD libzstd-dev MODULES libzstd FROM 1.5)
warmring_require(MICROHTTPD libmicrohttpd-dev MODULES libmicrohttpd FROM 0.9.75)
warmring_require(JANSSON libjansson-dev MODULES jansson FROM 2.14)
warmring_require(LIBSSL libssl-dev MODULES openssl FROM 3.0)
find_package(OpenSSL REQUIRED)
