pkg_check_modules(media_libraries REQUIRED IMPORTED_TARGET expat libxxhash)
# Debian's CMake package of OpenImageIO asks for OpenCV's headers as well.
pkg_check_modules(openimageio REQUIRED IMPORTED_TARGET OpenImageIO)

framewire_layer(media
  markup.cpp
  frames/dpx.cpp frames/exr.cpp frames/frame_check.cpp frames/frame_reader.cpp frames/jpeg_png.cpp
  frames/review.cpp frames/tiff.cpp frames/timecode.cpp
  helper/image_helper.cpp
  mhl/hash.cpp mhl/history.cpp mhl/manifest_reader.cpp mhl/manifest_writer.cpp mhl/seal.cpp mhl/verify.cpp
  names/file_list.cpp names/frame_range.cpp names/ignore.cpp names/pattern.cpp names/selection.cpp
  names/sequence.cpp)
target_link_libraries(fw_media PUBLIC fw_storage PRIVATE PkgConfig::media_libraries OpenSSL::Crypto)

# The only target that links OpenImageIO. The client looks for it in its own folder.
add_executable(framewire-image helper/main.cpp)
target_include_directories(framewire-image PRIVATE ${PROJECT_BINARY_DIR}/include/media)
target_link_libraries(framewire-image PRIVATE PkgConfig::openimageio)
install(TARGETS framewire-image)
