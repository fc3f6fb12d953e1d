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
  conversation.cpp handover.cpp job_record.cpp sealing.cpp
  lanes/lane_thread.cpp lanes/pace.cpp lanes/parcel.cpp lanes/stalls.cpp
  probe/probe.cpp probe/probe_lane.cpp
  receive/committer.cpp receive/incoming.cpp receive/own_folders.cpp receive/planner.cpp
  receive/receive_lane.cpp receive/receiver.cpp
  send/convoy.cpp send/follower.cpp send/outgoing.cpp send/send_lane.cpp send/sender.cpp send/session.cpp
  source/examiner.cpp source/scan.cpp source/shard.cpp source/source_histories.cpp)
add_dependencies(fw_transfer fw_messages)
target_include_directories(fw_transfer SYSTEM PUBLIC ${generated})
target_link_libraries(fw_transfer PUBLIC fw_media fw_transport protobuf::libprotobuf-lite)
target_link_libraries(fw_transfer PRIVATE nlohmann_json::nlohmann_json)
