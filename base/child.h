// Another program, run by this one.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace fw {

class Child {
 public:
  static constexpr int kNowhere = -1;

  struct Setup {
    int input;
    int output;  // Or kNowhere.
    // Then its errors go with its output, and it has no other descriptor and a process group of its own.
    // Otherwise it shares the terminal, where it may ask for a password.
    bool apart;
  };

  // No shell sees the words. Throws internal if it cannot be run.
  Child(std::vector<std::string> words, Setup setup);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();  // Kills it unless it has ended.

  // Reaches its whole group if it is apart.
  void signal(int number) const;

  // As waitpid gives it, or nothing while it runs.
  std::optional<int> status();

 private:
  const bool apart_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace fw
