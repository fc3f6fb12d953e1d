find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(server_libraries REQUIRED IMPORTED_TARGET prometheus-cpp-core libsystemd sqlite3)
find_library(civetweb civetweb REQUIRED)

framewire_layer(server
  account.cpp admission.cpp config.cpp doorway.cpp history.cpp hooks.cpp host_state.cpp init.cpp job.cpp
  keys.cpp log.cpp metrics.cpp one_job.cpp pull.cpp queries.cpp rights.cpp roster.cpp service.cpp session.cpp
  volume.cpp web.cpp)
target_link_libraries(fw_server
  PUBLIC fw_transfer
  PRIVATE spdlog::spdlog tomlplusplus::tomlplusplus PkgConfig::server_libraries ${civetweb})

add_executable(framewired main.cpp)
target_link_libraries(framewired PRIVATE fw_server CLI11::CLI11)
install(TARGETS framewired)
