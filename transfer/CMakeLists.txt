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
  conversation.cpp handover.cpp job_record.cpp lane_thread.cpp pace.cpp parcel.cpp probe.cpp probe_lane.cpp
  sealing.cpp stalls.cpp
  receive/committer.cpp receive/incoming.cpp receive/own_folders.cpp receive/planner.cpp
  receive/receive_lane.cpp receive/receiver.cpp
  send/convoy.cpp send/examiner.cpp send/follower.cpp send/outgoing.cpp send/scan.cpp send/send_lane.cpp
  send/sender.cpp send/session.cpp send/shard.cpp send/source_histories.cpp)
add_dependencies(fw_transfer fw_messages)
target_include_directories(fw_transfer SYSTEM PUBLIC ${generated})
target_link_libraries(fw_transfer PUBLIC fw_media fw_transport protobuf::libprotobuf-lite)
target_link_libraries(fw_transfer PRIVATE nlohmann_json::nlohmann_json)
