#include "storage/database.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sqlite3.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace fw {
namespace {

constexpr std::chrono::milliseconds kBusyLimit{5000};
constexpr int kBusyPauseMilliseconds = 5;

struct SqliteError {
  int code;
};

void expect(int code, int wanted = SQLITE_OK) {
  if (code != wanted) throw SqliteError{code};
}

// The users of a write-ahead log share a mapped file, so they must be on one host. A home folder that a
// cluster shares takes a rollback journal, which needs only locks.
bool only_this_host_reaches(const std::string& path) {
  constexpr uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr auto kLocal =
      std::to_array<uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                               kZfsMagic, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
  // The folder, since closing any descriptor of the file would drop this process's locks on it.
  const std::string folder_path = path.substr(0, path.rfind('/') + 1) + '.';
  const Fd folder(open(folder_path.c_str(), O_PATH | O_CLOEXEC));
  struct statfs found {};
  return fstatfs(folder.get(), &found) == 0 &&
         std::count(kLocal.begin(), kLocal.end(), static_cast<uint32_t>(found.f_type)) > 0;
}

// Bound values are borrowed, and must be given back.
void put_away(sqlite3_stmt* statement) {
  sqlite3_reset(statement);
  sqlite3_clear_bindings(statement);
}

}  // namespace

Database::Connection::Connection(const std::string& path) {
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &opened,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  expect(code);
  sqlite3_busy_timeout(opened, kBusyLimit.count());
}

void Database::Connection::release_connection(sqlite3* connection) {
  sqlite3_close(connection);
}

void Database::Connection::release_statement(sqlite3_stmt* statement) {
  sqlite3_finalize(statement);
}

void Database::Connection::run(const std::string& sql, std::initializer_list<Value> values,
                               const std::function<bool(ConstBytes)>& take) {
  auto& kept = statements_[sql];
  if (!kept) {
    sqlite3_stmt* prepared = nullptr;
    expect(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &prepared, nullptr));
    kept.reset(prepared);
  }
  sqlite3_stmt* statement = kept.get();
  const Handle<sqlite3_stmt, put_away> in_use(statement);
  int place = 0;
  for (const Value& value : values) {
    const auto* bytes = std::get_if<ConstBytes>(&value);
    ++place;
    expect(bytes != nullptr
               ? sqlite3_bind_blob64(statement, place, bytes->data(), bytes->size(), SQLITE_STATIC)
               : sqlite3_bind_int64(statement, place, std::get<int64_t>(value)));
  }
  int code = SQLITE_OK;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    const auto* first = static_cast<const uint8_t*>(sqlite3_column_blob(statement, 0));
    if (take && !take({first, static_cast<size_t>(sqlite3_column_bytes(statement, 0))})) return;
  }
  expect(code, SQLITE_DONE);
}

// In place and under SQLite's locks. If the file were unlinked, another process could go on writing to it,
// with a journal of the same name as the new file's.
void Database::Connection::empty() {
  // Reading the schema, or trying to, keeps the write-ahead log, which cannot end while others use it.
  sqlite3_exec(connection_.get(), "SELECT 1 FROM sqlite_schema LIMIT 1", nullptr, nullptr, nullptr);
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_RESET_DATABASE, 1, nullptr);
  run("VACUUM");
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_RESET_DATABASE, 0, nullptr);
}

Database::Database(std::string path, std::string_view table, Worth worth, Complain complain)
    : path_(std::move(path)),
      creation_("CREATE TABLE IF NOT EXISTS " + std::string(table)),
      worth_(worth),
      complain_(std::move(complain)) {
  transact([](Connection&) {});
}

Database::Connection& Database::open(bool afresh) {
  if (connection_) return *connection_;
  Connection& connection = connection_.emplace(path_);
  if (afresh) connection.empty();
  connection.run(only_this_host_reaches(path_) ? "PRAGMA journal_mode = WAL"
                                               : "PRAGMA journal_mode = DELETE");
  connection.run("PRAGMA synchronous = NORMAL");
  connection.run(creation_);
  return connection;
}

// The plain error comes of a damaged table definition, but also of a sound one that another release made.
// What a link leads to may be anybody's file.
bool Database::should_start_afresh(int code) const {
  std::error_code unknown;
  return (code == SQLITE_CORRUPT || code == SQLITE_NOTADB ||
          (code == SQLITE_ERROR && worth_ == Worth::cache)) &&
         !std::filesystem::is_symlink(path_, unknown);
}

void Database::transact(const std::function<void(Connection&)>& work) {
  const std::lock_guard lock(mutex_);
  const Deadline deadline = Clock::now() + kBusyLimit;
  for (bool afresh = false;;) {
    try {
      Connection& connection = open(afresh);
      connection.run("BEGIN");
      work(connection);
      connection.run("COMMIT");
      complained_ = false;
      return;
    } catch (const SqliteError& error) {
      connection_.reset();
      // Of several that change a new file's journal mode at once, all but one are refused without a wait.
      if (error.code == SQLITE_BUSY && Clock::now() < deadline) {
        sqlite3_sleep(kBusyPauseMilliseconds);
        continue;
      }
      const bool damaged = should_start_afresh(error.code);
      if (!std::exchange(complained_, true))
        complain_(damaged ? "is damaged and starts afresh" : "cannot be used", sqlite3_errstr(error.code));
      if (!damaged || std::exchange(afresh, true)) return;
    } catch (...) {
      connection_.reset();  // Which rolls back.
      throw;
    }
  }
}

}  // namespace fw
