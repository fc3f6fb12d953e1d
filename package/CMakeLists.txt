# What is installed besides the programs, and the Debian package of it all.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(deploy ${PROJECT_SOURCE_DIR}/deploy)
set(made ${CMAKE_CURRENT_BINARY_DIR})

foreach(entry framewire.1 framewired.8)
  cmake_path(GET entry STEM program)
  string(REGEX MATCH "[0-9]$" section ${entry})
  add_custom_command(
    OUTPUT ${entry}.gz ${program}.bash _${program}
    COMMAND Python3::Interpreter -B -m package.from_help $<TARGET_FILE:${program}>
            ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${made}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DEPENDS ${program} ${entry} from_help.py help_text.py
    VERBATIM)
  add_custom_target(${program}_manual ALL DEPENDS ${entry}.gz)
  install(FILES ${made}/${entry}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  install(FILES ${made}/${program}.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME ${program})
endforeach()

foreach(page framewire-image.1 framewire-sbatch.1)
  add_custom_command(
    OUTPUT ${page}.gz
    COMMAND gzip -9n < ${CMAKE_CURRENT_SOURCE_DIR}/${page} > ${page}.gz
    DEPENDS ${page}
    VERBATIM)
  add_custom_target(${page}_manual ALL DEPENDS ${page}.gz)
  install(FILES ${made}/${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endforeach()

install(PROGRAMS ${deploy}/slurm/framewire-sbatch TYPE BIN)
install(DIRECTORY ${deploy}/grafana ${deploy}/prometheus DESTINATION ${CMAKE_INSTALL_DATADIR}/framewire)
install(FILES ${deploy}/framewired.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/framewire)
install(FILES ${deploy}/framewire.sysusers DESTINATION lib/sysusers.d RENAME framewire.conf)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# `cmake --install --prefix` chooses the prefix late, so what depends on it is done while installing.
configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${made}/install.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Framewire authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "moves film frame sequences over RDMA or TCP")
string(CONCAT CPACK_PACKAGE_DESCRIPTION
    "Framewire sends frame sequences and other files between hosts, encrypted,\n"
    "verified and flushed. This package has the client, the service with its\n"
    "systemd unit, a job script for Slurm, and files for Prometheus and Grafana.")
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The cards' drivers are loaded at run time, so the linker does not know of them. The unit reloads with kill.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ibverbs-providers, procps, systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "rdma-core")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openssh-client, prometheus, slurm-client")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA CONFIGURE_DEPENDS debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
