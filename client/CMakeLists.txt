find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

framewire_layer(client console.cpp dial.cpp remote.cpp send.cpp summary.cpp)
target_link_libraries(fw_client PUBLIC fw_transfer PRIVATE nlohmann_json::nlohmann_json)
target_sources(fw_client PRIVATE disk_trial.cpp doctor.cpp doctor_report.cpp probe.cpp probe_report.cpp rails.cpp)

add_executable(framewire main.cpp)
target_link_libraries(framewire PRIVATE fw_client CLI11::CLI11)
install(TARGETS framewire)
