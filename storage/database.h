// An SQLite file whose rows the program can live without, and which other processes may have open too.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <variant>

#include "base/fd.h"
#include "storage/extent.h"

struct sqlite3;
struct sqlite3_stmt;

namespace fw {

// Any thread may use it. SQLite's errors are never thrown: a damaged file is emptied, and a useless one is
// passed over until it works again.
class Database {
 public:
  class Connection {
   public:
    using Value = std::variant<int64_t, ConstBytes>;

    explicit Connection(const std::string& path);

    // Runs one statement. Gives `take` the first column of each row, for as long as it returns true.
    void run(const std::string& sql, std::initializer_list<Value> values = {},
             const std::function<bool(ConstBytes)>& take = nullptr);

    // Removes everything, even from a file that is no longer a database.
    void empty();

   private:
    static void release_connection(sqlite3* connection);
    static void release_statement(sqlite3_stmt* statement);

    Handle<sqlite3, release_connection> connection_;  // First, so that its statements go before it.
    std::map<std::string, Handle<sqlite3_stmt, release_statement>> statements_;
  };

  // Told once for each run of failures. `outcome` reads on from the file's name, as in "cannot be used".
  using Complain = std::function<void(std::string_view outcome, std::string_view cause)>;

  // A cache is emptied whenever its table is not as expected. A record is emptied only if it is corrupt.
  enum class Worth : uint8_t { cache, record };

  // `table` is what follows CREATE TABLE.
  Database(std::string path, std::string_view table, Worth worth, Complain complain);

  // Runs `work` as one transaction, perhaps more than once or not at all. If it writes, it writes first:
  // SQLite does not wait for a reader that turns writer.
  void transact(const std::function<void(Connection&)>& work);

 private:
  Connection& open(bool afresh);
  bool should_start_afresh(int code) const;

  const std::string path_;
  const std::string creation_;
  const Worth worth_;
  const Complain complain_;
  std::mutex mutex_;
  std::optional<Connection> connection_;
  bool complained_ = false;
};

}  // namespace fw
