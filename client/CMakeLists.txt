find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

framewire_layer(client browse.cpp
  console.cpp dial.cpp inspect.cpp json.cpp problem_log.cpp remote.cpp report.cpp send.cpp send_report.cpp
  summary.cpp survey.cpp verify.cpp)
target_sources(fw_client PRIVATE arrivals.cpp fan_out.cpp far_end.cpp get.cpp job.cpp)
target_link_libraries(fw_client PUBLIC fw_transfer PRIVATE nlohmann_json::nlohmann_json)
target_sources(fw_client PRIVATE disk_trial.cpp doctor.cpp doctor_report.cpp probe.cpp probe_report.cpp rails.cpp)

add_executable(framewire main.cpp)
target_link_libraries(framewire PRIVATE fw_client CLI11::CLI11)
add_dependencies(framewire framewire-image)
install(TARGETS framewire)
