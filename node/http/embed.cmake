# Compiles the dashboard's files into the `node_http` library, as the table that assets.h declares.
file(GLOB asset_paths CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/dashboard/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset_paths})
set(asset_rows "")
foreach(path ${asset_paths})
  cmake_path(GET path FILENAME name)
  file(SIZE ${path} size)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${hex})
  string(APPEND asset_rows "    {\"${name}\", (const unsigned char[]){${bytes}}, ${size}},\n")
endforeach()
file(CONFIGURE OUTPUT assets.c @ONLY CONTENT [[
#include "node/http/assets.h"

const struct asset assets[] = {
@asset_rows@    {NULL, NULL, 0},
};
]])
target_sources(node_http PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
