pkg_check_modules(verbs REQUIRED IMPORTED_TARGET librdmacm libibverbs)

framewire_layer(transport
  channel.cpp cipher.cpp key.cpp lane.cpp lane_desk.cpp ring.cpp socket.cpp tls.cpp
  rdma/cm.cpp rdma/connect.cpp rdma/listener.cpp rdma/ports.cpp rdma/rdma_link.cpp
  tcp/tcp_link.cpp)
target_link_libraries(fw_transport PUBLIC fw_storage OpenSSL::SSL PRIVATE PkgConfig::verbs)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_library(ipsec_mb IPSec_MB REQUIRED)
  target_link_libraries(fw_transport PRIVATE ${ipsec_mb})
endif()
