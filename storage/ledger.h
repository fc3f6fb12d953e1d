// Remembers which files landed and were flushed, so that a second run can skip them unread.
//
// It is only a cache. Nothing here throws: a damaged ledger is replaced, and a useless one vouches for
// nothing.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "storage/file_state.h"

namespace fw {

class Ledger {
 public:
  struct Row {
    FileState landed;
    Digest source_identity;
    Digest content;
  };
  struct Question {
    FileState landed;
    Digest source_identity;
    bool vouched = false;
  };

  Ledger(std::string path, std::function<void(const std::string&)> complain);
  ~Ledger();

  void record(std::span<const Row> rows);

  // Sets `vouched` where neither copy has changed since the two were recorded as equal.
  void ask(std::span<Question> questions);

 private:
  class Database;
  void transact(const std::function<void(Database&)>& work);

  const std::string path_;
  const std::function<void(const std::string&)> complain_;
  std::mutex mutex_;
  std::unique_ptr<Database> database_;
  bool complained_ = false;
};

}  // namespace fw
