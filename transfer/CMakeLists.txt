find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)

# Generated as transfer/messages.pb.h, in a system include root since it is not ours to lint.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/transfer/messages.pb.cc ${generated}/transfer/messages.pb.h
  COMMAND protobuf::protoc --cpp_out=${generated} -I ${PROJECT_SOURCE_DIR} transfer/messages.proto
  DEPENDS messages.proto)
add_custom_target(fw_messages DEPENDS ${generated}/transfer/messages.pb.h)

framewire_layer(transfer
  ${generated}/transfer/messages.pb.cc
  committer.cpp conversation.cpp examiner.cpp incoming.cpp lane_thread.cpp outgoing.cpp parcel.cpp planner.cpp
  receive_lane.cpp receiver.cpp scan.cpp sealing.cpp send_lane.cpp sender.cpp source_histories.cpp
  convoy.cpp follower.cpp handover.cpp job_record.cpp own_folders.cpp pace.cpp stalls.cpp)
add_dependencies(fw_transfer fw_messages)
target_sources(fw_transfer PRIVATE probe.cpp probe_lane.cpp)
target_sources(fw_transfer PRIVATE shard.cpp)
target_include_directories(fw_transfer SYSTEM PUBLIC ${generated})
target_link_libraries(fw_transfer PUBLIC fw_media fw_transport protobuf::libprotobuf-lite)
target_link_libraries(fw_transfer PRIVATE nlohmann_json::nlohmann_json)
