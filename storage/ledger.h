// Remembers which files landed and were flushed, so that a second run can skip them unread.
//
// It is only a cache. Nothing here throws: a damaged ledger is emptied, and a useless one vouches for
// nothing.
#pragma once

#include <functional>
#include <string>

#include "storage/database.h"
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

  Ledger(const std::string& path, std::function<void(const std::string&)> complain);

  void record(std::span<const Row> rows);

  // Sets `vouched` where neither copy has changed since the two were recorded as equal.
  void ask(std::span<Question> questions);

 private:
  Database database_;
};

}  // namespace fw
