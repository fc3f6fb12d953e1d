# framewire_layer(NAME SOURCES...) makes the current folder the library fw_NAME.
#
# Its headers are published as NAME/... in an include root of their own, so only a target that links the
# library can include them. That is how the build enforces which folder may use which.
function(framewire_layer name)
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  add_library(fw_${name} STATIC ${ARGN})
  target_include_directories(fw_${name} PUBLIC ${root})
endfunction()
