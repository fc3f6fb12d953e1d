pkg_check_modules(storage_libraries REQUIRED IMPORTED_TARGET liburing libxxhash sqlite3 numa)

framewire_layer(storage
  database.cpp
  destination.cpp digest.cpp disk_queue.cpp file_state.cpp flush.cpp folder.cpp ledger.cpp read_range.cpp
  shared_reads.cpp slots.cpp source_file.cpp source_root.cpp staged_file.cpp)
target_link_libraries(fw_storage PUBLIC fw_base PRIVATE PkgConfig::storage_libraries)
