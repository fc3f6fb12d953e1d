// The settings in force, and the clients that are connected under them.
#pragma once

#include "server/access/rights.h"
#include "server/monitor/account.h"

namespace fw {

// Any thread may use it.
class Roster {
 public:
  // One authenticated connection.
  class Entry {
   public:
    // Throws if the key has gone, or too many clients are connected.
    Entry(Roster& roster, Access access, Conversation& conversation);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    // Throws unless the key has this right, and ends the session if a reload takes it away. Returns the
    // settings that allowed it.
    std::shared_ptr<const Config> require(Right right, const std::string& volume, bool unencrypted = false);

    // Lists the session as a live job, until it is called with null.
    void show(Account* account);

    const std::string& key_name() const { return access_.key_name; }

   private:
    friend Roster;
    Roster& roster_;
    Conversation& conversation_;
    Access access_;
    Deadline must_ask_by_;
    Account* account_ = nullptr;
  };

  Roster(Config config, size_t most_clients);

  std::shared_ptr<const Config> config();

  // Ends the sessions that the new settings do not allow.
  void reload(Config config);

  // Ends the sessions that have gone too long without asking for anything.
  void review();

  // Ends every session, and any that comes later.
  void close(const Error& cause);

  std::vector<pb::JobRecord> live_jobs();

 private:
  const size_t most_clients_;
  std::mutex mutex_;
  std::shared_ptr<const Config> config_;
  std::list<Entry*> entries_;
  std::optional<Error> closed_;
};

}  // namespace fw
