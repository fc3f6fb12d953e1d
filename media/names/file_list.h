// Lists of sources, as --files-from takes them.
#pragma once

#include <string>
#include <vector>

namespace fw::media {

// One path or pattern to a line, or ended by NULs. `path` may be "-". A line that names nothing as it stands
// is read as Windows or a spreadsheet may have saved it: padded, quoted, or with backslashes.
std::vector<std::string> read_file_list(const std::string& path);

}  // namespace fw::media
