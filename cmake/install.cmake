# `cmake --install`, and the .deb that the target `package` makes.
add_custom_command(OUTPUT warmring.1.gz
  COMMAND ${PROJECT_SOURCE_DIR}/deploy/man-page $<TARGET_FILE:warmring> warmring.1.gz
  DEPENDS warmring deploy/man-page VERBATIM)
add_custom_target(man_page ALL DEPENDS warmring.1.gz)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS warmring DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/warmring.1.gz DESTINATION share/man/man1)
install(FILES deploy/systemd/warmring.service DESTINATION lib/systemd/system)
install(FILES LICENSE DESTINATION share/doc/warmring RENAME copyright)
install(FILES CHANGELOG.md DESTINATION share/doc/warmring)
install(FILES deploy/systemd/warmring.env deploy/monitoring/alerts.yml
              deploy/monitoring/grafana-dashboard.json DESTINATION share/warmring)

# Only the package puts settings in /etc, since only dpkg keeps an operator's changes to them.
install(FILES deploy/systemd/warmring.env DESTINATION /etc/warmring
        COMPONENT debian EXCLUDE_FROM_ALL)

# dpkg wants an address. Whoever distributes the package should give their own.
set(CPACK_PACKAGE_CONTACT "The warmring authors <warmring@packages.invalid>"
    CACHE STRING "The maintainer of the .deb")

string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${PROJECT_BINARY_DIR}/changelog "warmring (${PROJECT_VERSION}) unstable; urgency=medium

  * CHANGELOG.md, beside this file, lists the changes.

 -- ${CPACK_PACKAGE_CONTACT}  ${now}
")
execute_process(COMMAND gzip -9nf ${PROJECT_BINARY_DIR}/changelog COMMAND_ERROR_IS_FATAL ANY)
install(FILES ${PROJECT_BINARY_DIR}/changelog.gz DESTINATION share/doc/warmring
        COMPONENT debian EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "replicated cache that speaks memcached's protocols")
set(CPACK_PACKAGE_DESCRIPTION "Any node of a cluster serves any key to an unmodified memcached client.
The cluster keeps several copies of each item and rebuilds the lost ones.")
set(CPACK_COMPONENTS_ALL program debian)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# libraft changes its structures without changing its soname, so only Debian's revision may differ.
# dpkg cannot see libmicrohttpd, which is loaded on demand.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libraft0 (>= ${RAFT_VERSION}), libraft0 (<< ${RAFT_VERSION}.0~), \
libmicrohttpd12t64 | libmicrohttpd12 (>= 0.9.75), passwd")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA deploy/debian/*)
include(CPack)
