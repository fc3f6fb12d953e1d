find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

framewire_layer(client
  browse.cpp inspect.cpp verify.cpp
  connect/dial.cpp connect/far_end.cpp connect/rails.cpp connect/remote.cpp
  copy/arrivals.cpp copy/fan_out.cpp copy/get.cpp copy/job.cpp copy/send.cpp
  diagnose/disk_trial.cpp diagnose/doctor.cpp diagnose/probe.cpp diagnose/probe_report.cpp
  output/console.cpp output/json.cpp output/problem_log.cpp output/report.cpp output/send_report.cpp
  output/summary.cpp output/survey.cpp)
target_link_libraries(fw_client PUBLIC fw_transfer PRIVATE nlohmann_json::nlohmann_json)

add_executable(framewire command_line.cpp main.cpp)
target_link_libraries(framewire PRIVATE fw_client CLI11::CLI11)
add_dependencies(framewire framewire-image)
install(TARGETS framewire)
