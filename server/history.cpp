#include "server/history.h"

#include <sqlite3.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/log.h"

namespace fw {
namespace {

struct SqliteError {
  int code;
};

}  // namespace

pb::JobRecord carried_on(const pb::JobRecord& earlier, pb::JobRecord session) {
  if (earlier.started() != 0) session.set_started(earlier.started());
  if (session.transport().empty()) session.set_transport(earlier.transport());
  if (session.bottleneck().empty()) session.set_bottleneck(earlier.bottleneck());
  session.set_seconds(earlier.seconds() + session.seconds());
  session.set_sessions(earlier.sessions() + session.sessions());
  session.set_landed(earlier.landed() + session.landed());
  session.set_skipped(earlier.skipped() + session.skipped());
  session.set_failed(earlier.failed() + session.failed());
  session.set_frames(earlier.frames() + session.frames());
  session.set_bytes(earlier.bytes() + session.bytes());
  return session;
}

class History::Database {
 public:
  explicit Database(const std::string& path) {
    sqlite3* opened = nullptr;
    const int code = sqlite3_open(path.c_str(), &opened);
    connection_.reset(opened);
    if (code != SQLITE_OK) throw SqliteError{code};
    run("PRAGMA journal_mode = WAL");
    run("PRAGMA synchronous = NORMAL");
    run("CREATE TABLE IF NOT EXISTS jobs(number INTEGER PRIMARY KEY, name BLOB UNIQUE, record BLOB)");
  }

  // Gives `take` the record in each row, for as long as it returns true.
  void run(const std::string& sql, const std::vector<std::string>& blobs = {},
           const std::function<bool(pb::JobRecord)>& take = nullptr) {
    sqlite3_stmt* prepared = nullptr;
    int code = sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &prepared, nullptr);
    const Handle<sqlite3_stmt, sqlite3_finalize> statement(prepared);
    if (code != SQLITE_OK) throw SqliteError{code};
    int column = 0;
    for (const std::string& blob : blobs)
      sqlite3_bind_blob64(prepared, ++column, blob.data(), blob.size(), SQLITE_STATIC);
    while ((code = sqlite3_step(prepared)) == SQLITE_ROW) {
      pb::JobRecord record;
      const void* bytes = sqlite3_column_blob(prepared, 0);
      if (take && record.ParseFromArray(bytes, sqlite3_column_bytes(prepared, 0)) && !take(std::move(record)))
        return;
    }
    if (code != SQLITE_DONE) throw SqliteError{code};
  }

 private:
  Handle<sqlite3, sqlite3_close> connection_;
};

History::History(std::string path) : path_(std::move(path)) {
  attempt([](Database&) {});
}

History::~History() = default;

pb::JobRecord History::find(const std::string& key_name, const std::string& id) {
  pb::JobRecord found;
  attempt([&](Database& database) {
    database.run("SELECT record FROM jobs WHERE name = ?", {key_name + '/' + id}, [&](pb::JobRecord record) {
      found = std::move(record);
      return false;
    });
  });
  return found;
}

void History::store(const pb::JobRecord& record, size_t most) {
  attempt([&](Database& database) {
    database.run("INSERT INTO jobs(name, record) VALUES(?1, ?2) ON CONFLICT(name) DO UPDATE SET record = ?2",
                 {record.key() + '/' + record.id(), record.SerializeAsString()});
    database.run("DELETE FROM jobs WHERE number <= (SELECT max(number) FROM jobs) - " + std::to_string(most));
  });
}

void History::each(const std::function<bool(pb::JobRecord)>& take) {
  attempt(
      [&](Database& database) { database.run("SELECT record FROM jobs ORDER BY number DESC", {}, take); });
}

void History::attempt(const std::function<void(Database&)>& work) {
  const std::lock_guard lock(mutex_);
  try {
    if (!database_) database_ = std::make_unique<Database>(path_);
    work(*database_);
  } catch (const SqliteError& error) {
    database_.reset();
    const bool damaged = error.code == SQLITE_CORRUPT || error.code == SQLITE_NOTADB;
    if (!std::exchange(complained_, true) || damaged) {
      log_warning(damaged ? "the job history is damaged and starts afresh" : "the job history cannot be used",
                  {{"file", path_}, {"error", sqlite3_errstr(error.code)}});
    }
    if (!damaged) return;
    for (const char* suffix : {"", "-wal", "-shm"}) unlink((path_ + suffix).c_str());
  }
}

}  // namespace fw
