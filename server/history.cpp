#include "server/history.h"

#include "server/log.h"

namespace fw {
namespace {

ConstBytes blob(const std::string& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// Passes over a record that does not parse.
auto parsing(std::function<bool(pb::JobRecord)> take) {
  return [take = std::move(take)](ConstBytes bytes) {
    pb::JobRecord record;
    return !record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || take(std::move(record));
  };
}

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

History::History(const std::string& path)
    : database_(path, "jobs(number INTEGER PRIMARY KEY, name BLOB UNIQUE, record BLOB)",
                Database::Worth::record, [path](std::string_view outcome, std::string_view cause) {
                  log_warning("the job history " + std::string(outcome),
                              {{"file", path}, {"error", std::string(cause)}});
                }) {}

pb::JobRecord History::find(const std::string& key_name, const std::string& id) {
  pb::JobRecord found;
  database_.transact([&](Database::Connection& connection) {
    connection.run("SELECT record FROM jobs WHERE name = ?", {blob(key_name + '/' + id)},
                   parsing([&](pb::JobRecord record) {
                     found = std::move(record);
                     return false;
                   }));
  });
  return found;
}

void History::store(const pb::JobRecord& record, size_t most) {
  database_.transact([&](Database::Connection& connection) {
    connection.run(
        "INSERT INTO jobs(name, record) VALUES(?1, ?2) ON CONFLICT(name) DO UPDATE SET record = ?2",
        {blob(record.key() + '/' + record.id()), blob(record.SerializeAsString())});
    connection.run("DELETE FROM jobs WHERE number <= (SELECT max(number) FROM jobs) - ?",
                   {static_cast<int64_t>(most)});
  });
}

void History::each(const std::function<bool(pb::JobRecord)>& take) {
  database_.transact([&](Database::Connection& connection) {
    connection.run("SELECT record FROM jobs ORDER BY number DESC", {}, parsing(take));
  });
}

}  // namespace fw
