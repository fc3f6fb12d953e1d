# Libraries that tests load into the real programs with LD_PRELOAD.

# A shared library needs its own position-independent build of the parts of base/ that it uses.
add_library(sim_support STATIC settings.cpp ${PROJECT_SOURCE_DIR}/base/error.cpp ${PROJECT_SOURCE_DIR}/base/fd.cpp)
set_target_properties(sim_support PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(sim_support PUBLIC . $<TARGET_PROPERTY:fw_base,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(sim_support PUBLIC fmt::fmt Threads::Threads)

function(framewire_preload name)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name} PRIVATE sim_support)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
endfunction()

framewire_preload(sim_verbs verbs/card.cpp verbs/completions.cpp verbs/connections.cpp verbs/device.cpp
                  verbs/events.cpp verbs/faults.cpp verbs/queue_pair.cpp)

framewire_preload(sim_disk disk/faults.cpp disk/host.cpp disk/messenger.cpp)
set_source_files_properties(disk/messenger.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
target_link_libraries(sim_disk PRIVATE PkgConfig::uring)

add_executable(sim_tests verbs/rules_test.cpp)
target_link_libraries(sim_tests PRIVATE sim_verbs GTest::gtest_main)
target_compile_options(sim_tests PRIVATE -O0)
gtest_discover_tests(sim_tests DISCOVERY_MODE PRE_TEST)
