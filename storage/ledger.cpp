#include "storage/ledger.h"

#include <fmt/core.h>

namespace fw {
namespace {

// Keyed by inode, so rows arrive nearly in order and a deleted file's row is in time reused.
constexpr std::string_view kTable = R"(
  files(device INTEGER, inode INTEGER, identity BLOB, source_identity BLOB, digest BLOB,
        PRIMARY KEY(device, inode)) WITHOUT ROWID)";

}  // namespace

Ledger::Ledger(const std::string& path, std::function<void(const std::string&)> complain)
    : database_(path, kTable, Database::Worth::cache,
                [path, tell = std::move(complain)](std::string_view outcome, std::string_view cause) {
                  tell(fmt::format("the ledger {} {} ({}); files that it does not hold are compared in full",
                                   path, outcome, cause));
                }) {}

void Ledger::record(std::span<const Row> rows) {
  if (rows.empty()) return;
  const std::string sql =
      "REPLACE INTO files(device, inode, identity, source_identity, digest) VALUES(?, ?, ?, ?, ?)";
  database_.transact([&](Database::Connection& connection) {
    for (const Row& row : rows) {
      connection.run(sql, {static_cast<int64_t>(row.landed.device), static_cast<int64_t>(row.landed.inode),
                           row.landed.identity(), row.source_identity, row.content});
    }
  });
}

void Ledger::ask(std::span<Question> questions) {
  if (questions.empty()) return;
  const std::string sql =
      "SELECT digest FROM files WHERE device = ? AND inode = ? AND identity = ? AND source_identity = ?";
  database_.transact([&](Database::Connection& connection) {
    for (Question& question : questions) {
      const FileState& landed = question.landed;
      question.vouched = false;
      connection.run(sql,
                     {static_cast<int64_t>(landed.device), static_cast<int64_t>(landed.inode),
                      landed.identity(), question.source_identity},
                     [&](ConstBytes) { return question.vouched = true; });
    }
  });
}

}  // namespace fw
