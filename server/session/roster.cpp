#include "server/session/roster.h"

namespace fw {

Roster::Entry::Entry(Roster& roster, Access access, Conversation& conversation)
    : roster_(roster),
      conversation_(conversation),
      access_(std::move(access)),
      must_ask_by_(Clock::now() + kSilenceLimit) {
  const std::lock_guard lock(roster_.mutex_);
  if (roster_.closed_) throw Error(*roster_.closed_);
  authorise(*roster_.config_, access_);
  // One key leaves a quarter of the room to the others.
  const size_t same_key =
      std::count_if(roster_.entries_.begin(), roster_.entries_.end(),
                    [this](const Entry* other) { return other->key_name() == key_name(); });
  if (roster_.entries_.size() >= roster_.most_clients_ || same_key >= roster_.most_clients_ * 3 / 4)
    fail(Kind::not_admitted, "the service's queue is full, with {} clients; try later",
         roster_.entries_.size());
  roster_.entries_.push_back(this);
}

Roster::Entry::~Entry() {
  const std::lock_guard lock(roster_.mutex_);
  roster_.entries_.remove(this);
}

std::shared_ptr<const Config> Roster::Entry::require(Right right, const std::string& volume,
                                                     bool unencrypted) {
  const std::lock_guard lock(roster_.mutex_);
  access_.right = right;
  access_.volume = volume;
  access_.unencrypted = unencrypted;
  must_ask_by_ = kNever;
  authorise(*roster_.config_, access_);
  return roster_.config_;
}

void Roster::Entry::show(Account* account) {
  const std::lock_guard lock(roster_.mutex_);
  account_ = account;
}

Roster::Roster(Config config, size_t most_clients)
    : most_clients_(most_clients), config_(std::make_shared<Config>(std::move(config))) {}

std::shared_ptr<const Config> Roster::config() {
  const std::lock_guard lock(mutex_);
  return config_;
}

void Roster::reload(Config config) {
  const std::lock_guard lock(mutex_);
  config_ = std::make_shared<Config>(std::move(config));
  for (Entry* entry : entries_) {
    try {
      authorise(*config_, entry->access_);
    } catch (const Error& error) {
      entry->conversation_.interrupt({Kind::not_admitted, error.what()});
    }
  }
}

void Roster::review() {
  const std::lock_guard lock(mutex_);
  for (Entry* entry : entries_) {
    if (Clock::now() > entry->must_ask_by_)
      entry->conversation_.interrupt({Kind::peer_lost, "the client asked for nothing"});
  }
}

void Roster::close(const Error& cause) {
  const std::lock_guard lock(mutex_);
  closed_ = cause;
  for (Entry* entry : entries_) entry->conversation_.interrupt(cause);
}

std::vector<pb::JobRecord> Roster::live_jobs() {
  const std::lock_guard lock(mutex_);
  std::vector<pb::JobRecord> jobs;
  for (const Entry* entry : entries_) {
    if (entry->account_ != nullptr) jobs.push_back(entry->account_->record());
  }
  return jobs;
}

}  // namespace fw
