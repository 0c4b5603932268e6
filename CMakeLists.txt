cmake_minimum_required(VERSION 3.22)
project(warmring VERSION 0.2.0 LANGUAGES C)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/modules.cmake)

# The layers, lowest first. The build refuses an #include or a call that goes against them.
warmring_module(base LIBRARIES PkgConfig::MSGPACK PkgConfig::XXHASH Threads::Threads)

warmring_module(store/load.h USES base)
warmring_module(store/request.h USES store_load)
warmring_module(store/memory USES store_request)
warmring_module(store/index USES store_memory)
warmring_module(store/eviction USES store_index)
warmring_module(store/compression USES store_memory LIBRARIES PkgConfig::ZSTD)
warmring_module(store USES store_eviction store_compression)

warmring_module(membership USES base)

warmring_module(ring/placement USES base)
warmring_module(ring/raft USES ring_placement LIBRARIES PkgConfig::RAFT)
warmring_module(ring/lease USES ring_placement)
warmring_module(ring/state USES ring_raft)
warmring_module(ring/control USES ring_state ring_lease membership)
warmring_module(ring USES ring_control)

warmring_module(replication/core USES store ring_placement)
warmring_module(replication/link USES replication_core)
warmring_module(replication/copies USES replication_link)
warmring_module(replication/dispatch USES replication_copies)
warmring_module(replication USES replication_dispatch)

warmring_module(node/protocol NAME protocol USES store LIBRARIES OpenSSL::Crypto)
warmring_module(node/system USES base LIBRARIES PkgConfig::UV)
warmring_module(node/net USES node_system LIBRARIES OpenSSL::SSL)
warmring_module(node/disk USES node_system)
warmring_module(node/items USES node_disk replication)
warmring_module(node/import USES node_net node_disk store)
warmring_module(node/worker USES node_system replication)
warmring_module(node/options USES node_net protocol replication)
warmring_module(node/locator USES node_options)
warmring_module(node/peer USES replication_core node_net node_disk ring store_request)
warmring_module(node/cluster USES node_peer node_locator node_worker)
warmring_module(node/gateway USES node_cluster)
warmring_module(node/transfer USES node_cluster node_items)
warmring_module(node/stats USES node_gateway)
warmring_module(node/client USES node_stats)
warmring_module(node/admin USES node_stats node_transfer LIBRARIES PkgConfig::JANSSON)
warmring_module(node/http USES node_admin LIBRARIES ${CMAKE_DL_LIBS})
target_include_directories(node_http PUBLIC ${MICROHTTPD_INCLUDE_DIRS}) # it is loaded on demand
warmring_module(node/cli USES node_admin node_import)
warmring_module(node USES node_client node_http node_cli)

target_compile_definitions(node_system PUBLIC WARMRING_VERSION="${PROJECT_VERSION}")
include(node/http/embed.cmake)

add_executable(warmring node/main.c)
target_link_libraries(warmring PRIVATE node)

warmring_enforce_order(warmring)
include(cmake/install.cmake)

if(WARMRING_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
