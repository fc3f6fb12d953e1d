// Sends frames while a scanner or a render farm is still writing the sequence.
//
// It gives a job a head start and promises nothing itself. When the writing is over, an ordinary job on a
// fresh scan finds what has landed in the ledger, and sends the rest.
#pragma once

#include <unordered_map>

#include "transfer/send/sender.h"

namespace fw {

struct FollowOptions {
  bool enabled = false;
  std::string marker;       // The writing is over when this file appears.
  double idle_seconds = 0;  // Or when nothing has changed for this long. 0: the default.
};

class Follower final : SendObserver {
 public:
  struct Status {
    uint64_t frames = 0;
    std::optional<int64_t> playable_through;
    uint64_t idle_looks = 0;
  };

  // Looks once, so that a source that is wrong is refused at once. `complain` hears of frames that failed.
  Follower(std::vector<std::string> sources, ScanOptions scan_options, FollowOptions options,
           std::function<void(const Problem&)> complain, std::stop_token stop);

  // Returns when the writing is over. After peer_lost it can run again.
  void run(Conversation& conversation, LaneSet& lanes);

  // Any thread may ask.
  const SendProgress& progress() const { return *progress_; }
  Status status() const;

  // The sources as they are now. What was expected and never came is among the tree's problems.
  SourceTree final_tree() const;

  // Tells that tree's job what has been sent, and holds back what is unfinished.
  void hand_over(const SourceTree& tree, SendJob& job) const;

 private:
  struct Tried {
    FileState state;
    Outcome outcome;
  };
  struct Batch;

  std::shared_ptr<SendJob> next_batch();
  void look();
  std::vector<uint32_t> finished_frames();
  bool is_over(bool changed);
  bool range_is_complete() const;
  const Tried* tried(const SourceTree& tree, uint32_t id) const;
  void on_settled(uint32_t id, Outcome outcome, const Error* error) override;
  void update_playable();

  const std::vector<std::string> sources_;
  ScanOptions scan_options_;
  const FollowOptions options_;
  const std::function<void(const Problem&)> complain_;
  const std::stop_token stop_;
  const std::shared_ptr<SendProgress> progress_ = std::make_shared<SendProgress>();
  Conversation* conversation_ = nullptr;

  Watch watch_;
  SourceTree seen_;
  Deadline seen_at_;
  Clock::duration look_time_{};
  Digest fingerprint_{};
  Deadline changed_at_ = Clock::now();
  bool marker_seen_ = false;
  bool over_ = false;
  std::unordered_map<std::string, Tried> tried_;  // By local path.
  std::shared_ptr<Batch> batch_;
  size_t playable_frames_ = 0;

  mutable std::mutex mutex_;
  Status status_;
};

}  // namespace fw
