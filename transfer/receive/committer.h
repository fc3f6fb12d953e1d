// Gives complete files their names, in groups: verify, flush, name, flush, record, acknowledge.
#pragma once

#include "storage/destination.h"
#include "storage/ledger.h"
#include "transfer/lanes/lane_thread.h"
#include "transfer/receive/incoming.h"

namespace fw {

// What the parts of a receiving session share.
struct ReceiveContext {
  Conversation& conversation;
  const pb::Options& options;
  Destination& destination;
  Ledger& ledger;
  ReceiveObserver& observer;
  Register& files;
  Helpers& helpers;
  uint32_t window;
};

class Committer {
 public:
  explicit Committer(const ReceiveContext& context);
  ~Committer() { stop(); }

  // Takes a complete file, from any thread.
  void add(const std::shared_ptr<Incoming>& file);

  // Asks the sender for a file, less what a broken job left of it.
  void resume_and_ask(const std::shared_ptr<Incoming>& file);

  // Commits what it has been given first.
  void stop();

 private:
  void on_different(Incoming& existing);
  IncomingFiles next_group();
  bool commit_next_group();
  void each(IncomingFiles& group, size_t grain, const std::function<void(Incoming&)>& step);
  void flush_data(IncomingFiles& group);
  void flush_names(IncomingFiles& group);
  void acknowledge(const IncomingFiles& group);

  const ReceiveContext context_;
  std::mutex mutex_;
  std::condition_variable changed_;
  IncomingFiles waiting_;
  std::atomic<size_t> committing_ = 0;
  bool hurry_ = false;
  bool stopping_ = false;

  // One group gets its names while the next has its data flushed.
  std::mutex data_stage_;
  std::mutex name_stage_;
  std::array<std::thread, 2> threads_;
};

}  // namespace fw
