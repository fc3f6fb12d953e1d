find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(server_libraries REQUIRED IMPORTED_TARGET prometheus-cpp-core libsystemd)
find_library(civetweb civetweb REQUIRED)

framewire_layer(server
  history.cpp log.cpp one_job.cpp service.cpp
  access/admission.cpp access/doorway.cpp access/rights.cpp
  monitor/account.cpp monitor/host_state.cpp monitor/metrics.cpp monitor/web.cpp
  session/hooks.cpp session/job.cpp session/pull.cpp session/queries.cpp session/roster.cpp
  session/session.cpp
  settings/config.cpp settings/config_file.cpp settings/init.cpp settings/keys.cpp settings/volume.cpp)
target_link_libraries(fw_server
  PUBLIC fw_transfer
  PRIVATE spdlog::spdlog tomlplusplus::tomlplusplus PkgConfig::server_libraries ${civetweb})

add_executable(framewired main.cpp)
target_link_libraries(framewired PRIVATE fw_server CLI11::CLI11)
install(TARGETS framewired)
