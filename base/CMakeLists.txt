framewire_layer(base child.cpp error.cpp fd.cpp random.cpp signals.cpp text.cpp units.cpp work_pool.cpp write.cpp)
target_link_libraries(fw_base PUBLIC fmt::fmt Threads::Threads PRIVATE OpenSSL::Crypto)
target_compile_definitions(fw_base PUBLIC FRAMEWIRE_VERSION="${PROJECT_VERSION}")
