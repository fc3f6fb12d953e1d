#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "media/markup.h"
#include "media/mhl/manifest.h"

namespace fw::mhl {
namespace {

using media::escape_markup;

// One element to a line, indented.
class XmlWriter {
 public:
  void open(std::string_view name, std::string_view attributes = "") {
    text_ += fmt::format("{:{}}<{}{}>\n", "", 2 * open_.size(), name, attributes);
    open_.push_back(name);
  }

  void leaf(std::string_view name, std::string_view text, std::string_view attributes = "") {
    text_ += fmt::format("{:{}}<{}{}>{}</{}>\n", "", 2 * open_.size(), name, attributes, escape_markup(text),
                         name);
  }

  void close() {
    text_ += fmt::format("{:{}}</{}>\n", "", 2 * (open_.size() - 1), open_.back());
    open_.pop_back();
  }

  std::string finish() {
    while (!open_.empty()) close();
    return std::move(text_);
  }

 private:
  std::string text_ = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
  std::vector<std::string_view> open_;
};

void write_link(XmlWriter& xml, std::string_view element, const Link& link,
                std::string_view attributes = "") {
  xml.open(element, attributes);
  xml.leaf("path", link.path);
  xml.leaf("c4", link.c4.text);
  xml.close();
}

void write_folder_hash(XmlWriter& xml, const FolderHash& hash, const std::string& hash_date) {
  for (const auto& [element, one] : {std::pair{"content", &hash.content}, {"structure", &hash.structure}}) {
    xml.open(element);
    xml.leaf(name_of(one->algorithm), one->text, hash_date);
    xml.close();
  }
}

void write_record(XmlWriter& xml, const Record& record, const std::string& hash_date) {
  static constexpr std::array kActions{"original", "verified", "failed"};
  xml.open(record.is_folder ? "directoryhash" : "hash");
  xml.leaf("path", record.path,
           fmt::format(R"({} lastmodificationdate="{}")",
                       record.size ? fmt::format(R"( size="{}")", *record.size) : "",
                       format_utc(record.mtime, "%FT%T+00:00")));
  if (record.folder_hash) write_folder_hash(xml, *record.folder_hash, hash_date);
  Hashes hashes = record.hashes;
  std::sort(hashes.begin(), hashes.end(),
            [](const Hash& a, const Hash& b) { return a.algorithm < b.algorithm; });
  for (const Hash& hash : hashes) {
    xml.leaf(name_of(hash.algorithm), hash.text,
             fmt::format(R"( action="{}"{})", kActions.at(static_cast<size_t>(record.action)), hash_date));
  }
  xml.close();
}

}  // namespace

std::string write_manifest(const Manifest& manifest, int64_t now) {
  const std::string date = format_utc(now, "%FT%T+00:00");
  const std::string hash_date = fmt::format(R"( hashdate="{}")", date);
  utsname host{};
  uname(&host);

  XmlWriter xml;
  xml.open("hashlist", R"( version="2.0" xmlns="urn:ASC:MHL:v2.0")");
  xml.open("creatorinfo");
  xml.leaf("creationdate", date);
  xml.leaf("hostname", host.nodename);
  xml.leaf("tool", "Framewire", R"( version=")" FRAMEWIRE_VERSION "\"");
  xml.close();

  xml.open("processinfo");
  xml.leaf("process", "transfer");
  if (manifest.root_hash) {
    xml.open("roothash");
    write_folder_hash(xml, *manifest.root_hash, hash_date);
    xml.close();
  }
  if (!manifest.ignored.empty()) {
    xml.open("ignore");
    for (const std::string& pattern : manifest.ignored) xml.leaf("pattern", pattern);
    xml.close();
  }
  xml.close();

  if (!manifest.records.empty()) {
    xml.open("hashes");
    for (const Record& record : manifest.records) write_record(xml, record, hash_date);
    xml.close();
  }
  if (!manifest.links.empty()) xml.open("references");
  for (const Link& link : manifest.links) write_link(xml, "hashlistreference", link);
  return xml.finish();
}

std::string write_chain(const std::vector<Link>& generations) {
  XmlWriter xml;
  xml.open("ascmhldirectory", R"( xmlns="urn:ASC:MHL:DIRECTORY:v2.0")");
  size_t number = 0;
  for (const Link& link : generations)
    write_link(xml, "hashlist", link, fmt::format(R"( sequencenr="{}")", ++number));
  return xml.finish();
}

}  // namespace fw::mhl
