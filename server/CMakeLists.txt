find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull prometheus-cpp-core)

framewire_layer(server admission.cpp config.cpp init.cpp job.cpp log.cpp metrics.cpp service.cpp volume.cpp)
target_link_libraries(fw_server
  PUBLIC fw_transfer
  PRIVATE spdlog::spdlog tomlplusplus::tomlplusplus PkgConfig::prometheus)

add_executable(framewired main.cpp)
target_link_libraries(framewired PRIVATE fw_server CLI11::CLI11)
install(TARGETS framewired)
