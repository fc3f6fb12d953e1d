// The one-job framewired that ssh starts on a host with no service.
#pragma once

#include <stop_token>

#include "base/child.h"
#include "client/connect/remote.h"
#include "client/connect/routing.h"
#include "transfer/messages.pb.h"

namespace fw {

class FarEnd {
 public:
  FarEnd(Remote named, const Key& key, SshOptions options);
  FarEnd(const FarEnd&) = delete;
  FarEnd& operator=(const FarEnd&) = delete;
  ~FarEnd() { hang_up(); }

  // Starts it unless it still runs, and returns it as a service. Throws no_connection, or what it refuses
  // with.
  const Remote& reach(const pb::Request& request, const std::stop_token& stop);

  void will_seal() { will_seal_ = true; }

 private:
  void spawn();
  [[noreturn]] void explain_silence();
  std::string find_host(const pb::Welcome& welcome, const std::stop_token& stop) const;
  int hang_up();

  const Remote named_;
  const Key key_;
  const SshOptions options_;
  bool will_seal_ = false;
  std::optional<Child> ssh_;
  Fd input_;
  Fd output_;
  std::optional<Remote> service_;
  std::optional<std::string> first_mount_;
};

}  // namespace fw
