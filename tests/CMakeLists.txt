find_package(GTest REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# framewire_tests(LAYER SOURCES...) builds the tests of one source folder as one program.
function(framewire_tests layer)
  add_executable(${layer}_tests ${ARGN})
  target_link_libraries(${layer}_tests PRIVATE fw_${layer} GTest::gtest_main)
  target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # Test bodies gain nothing from optimisation, and compile twice as fast without it.
  target_compile_options(${layer}_tests PRIVATE -O0)
  gtest_discover_tests(${layer}_tests DISCOVERY_MODE PRE_TEST)
endfunction()

framewire_tests(base base/base_test.cpp)
framewire_tests(storage storage/database_test.cpp storage/shared_reads_test.cpp)
framewire_tests(media media/frames_test.cpp media/names_test.cpp)
framewire_tests(transfer transfer/transfer_test.cpp)

add_executable(wire_golden transport/wire_golden.cpp)
target_include_directories(wire_golden PRIVATE ${PROJECT_SOURCE_DIR})
add_test(NAME wire_golden COMMAND wire_golden)

add_executable(false_service e2e/false_service.cpp)
target_link_libraries(false_service PRIVATE fw_transfer)

add_subdirectory(sim)
add_subdirectory(fuzz)
