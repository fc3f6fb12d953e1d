#include "storage/ledger.h"

#include <sqlite3.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

namespace fw {
namespace {

// Keyed by inode, so rows arrive nearly in order and a deleted file's row is in time reused.
constexpr const char* kSchema = R"(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  CREATE TABLE IF NOT EXISTS files(
    device INTEGER, inode INTEGER, identity BLOB, source_identity BLOB, digest BLOB,
    PRIMARY KEY(device, inode)) WITHOUT ROWID;
)";

constexpr int kBusyMilliseconds = 5000;

struct SqliteError {
  int code;
};

void expect(int code, int wanted = SQLITE_OK) {
  if (code != wanted) throw SqliteError{code};
}

}  // namespace

class Ledger::Database {
 public:
  explicit Database(const std::string& path) {
    sqlite3* opened = nullptr;
    const int code = sqlite3_open_v2(
        path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
    connection_.reset(opened);
    expect(code);
    sqlite3_busy_timeout(opened, kBusyMilliseconds);
    run(kSchema);
    insert_ =
        prepare("REPLACE INTO files(device, inode, identity, source_identity, digest) VALUES(?, ?, ?, ?, ?)");
    select_ = prepare(
        "SELECT 1 FROM files WHERE device = ? AND inode = ? AND identity = ? AND source_identity = ?");
  }

  void run(const char* sql) { expect(sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr)); }

  void insert(const Row& row) {
    bind(insert_.get(), 5, row.content);
    step(insert_.get(), row.landed, row.source_identity);
  }

  bool has(const Question& question) {
    return step(select_.get(), question.landed, question.source_identity);
  }

 private:
  using Statement = Handle<sqlite3_stmt, sqlite3_finalize>;

  Statement prepare(const char* sql) {
    sqlite3_stmt* prepared = nullptr;
    expect(sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, nullptr));
    return Statement(prepared);
  }

  static void bind(sqlite3_stmt* statement, int column, const Digest& digest) {
    sqlite3_bind_blob(statement, column, digest.data(), sizeof digest, SQLITE_STATIC);
  }

  static bool step(sqlite3_stmt* statement, const FileState& landed, const Digest& source_identity) {
    const Digest identity = landed.identity();
    sqlite3_bind_int64(statement, 1, static_cast<int64_t>(landed.device));
    sqlite3_bind_int64(statement, 2, static_cast<int64_t>(landed.inode));
    bind(statement, 3, identity);
    bind(statement, 4, source_identity);
    const int code = sqlite3_step(statement);
    sqlite3_reset(statement);
    if (code != SQLITE_ROW) expect(code, SQLITE_DONE);
    return code == SQLITE_ROW;
  }

  Handle<sqlite3, sqlite3_close>
      connection_;  // First, so that the statements are finalised before it closes.
  Statement insert_;
  Statement select_;
};

Ledger::Ledger(std::string path, std::function<void(const std::string&)> complain)
    : path_(std::move(path)), complain_(std::move(complain)) {
  transact([](Database&) {});
}

Ledger::~Ledger() = default;

void Ledger::record(std::span<const Row> rows) {
  if (rows.empty()) return;
  transact([&](Database& database) {
    for (const Row& row : rows) database.insert(row);
  });
}

void Ledger::ask(std::span<Question> questions) {
  if (questions.empty()) return;
  transact([&](Database& database) {
    for (Question& question : questions) question.vouched = database.has(question);
  });
}

void Ledger::transact(const std::function<void(Database&)>& work) {
  const std::lock_guard lock(mutex_);
  for (bool may_replace = true;; may_replace = false) {
    try {
      if (!database_) database_ = std::make_unique<Database>(path_);
      database_->run("BEGIN");
      work(*database_);
      database_->run("COMMIT");
      complained_ = false;
      return;
    } catch (const SqliteError& error) {
      database_.reset();
      const bool damaged =
          error.code == SQLITE_CORRUPT || error.code == SQLITE_NOTADB || error.code == SQLITE_ERROR;
      if (!std::exchange(complained_, true)) {
        complain_(fmt::format("the ledger {} {} ({}); files that it does not hold are compared in full",
                              path_, damaged ? "is damaged and starts afresh" : "cannot be used",
                              sqlite3_errstr(error.code)));
      }
      if (!damaged || !may_replace) return;
      for (const char* suffix : {"", "-wal", "-shm"}) unlink((path_ + suffix).c_str());
    }
  }
}

}  // namespace fw
