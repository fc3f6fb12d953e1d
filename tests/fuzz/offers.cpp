// An offer that passes validation names nothing outside the destination. std::filesystem is the second
// opinion.
#include <filesystem>

#include "input.h"
#include "transfer/receive/planner.h"

namespace fw {
namespace {

bool stays_inside(const std::filesystem::path& path) {
  const std::filesystem::path normal = path.lexically_normal();
  return normal.is_relative() && *normal.begin() != ".." && path.native().find('\0') == std::string::npos;
}

}  // namespace

void fuzz(Input& input) {
  const ConstBytes bytes = input.take();
  pb::Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return;
  if (message.has_failure()) throw Error(Kind::protocol, error_from(message.failure()).what());
  validate(message.offer());
  std::filesystem::path folder;
  for (const OfferedEntry& entry : message.offer().entries()) {
    if (entry.has_folder()) folder = entry.folder();
    const std::filesystem::path path = folder / entry.name();
    insist(stays_inside(path) && path.lexically_normal().native() == path.native() &&
               path.parent_path() == folder,
           "an entry is named plainly, inside its folder");
    insist(std::none_of(path.begin(), path.end(),
                        [](const auto& part) { return is_hidden_name(part.native()); }),
           "no entry takes the name of work in progress");
    insist(entry.type() != OfferedEntry::LINK || stays_inside(folder / entry.link_target()),
           "a link stays inside");
    insist(extent_offset(extent_count(entry.size())) >= entry.size(), "a file's extents can be counted");
  }
}

}  // namespace fw
