// The client's account of a get. It believes what it has seen land, and holds the service to what was asked.
#pragma once

#include <unordered_set>

#include "client/output/summary.h"
#include "transfer/receive/incoming.h"
#include "transfer/source/examiner.h"

namespace fw {

// Any thread may use it.
class Arrivals final : public ReceiveObserver {
 public:
  Arrivals(const pb::Pull& order, const std::string& volume, std::string folder, Summary& summary);

  // The service scans afresh for each session, so the count starts again, knowing only what it has landed.
  void begin_session();
  void take(const pb::Notes& notes);
  void warn(const pb::Fault& fault);

  // Throws protocol unless the session did all that it announced, and explained what it could not read.
  void require_accounted_for(const pb::Tally& tally);

  ProgressSample sample();

  // Looks at the frames that arrived, for a report. Call it once, at the end.
  Examiner examine(const std::stop_token& stop);

  void on_offered(const pb::Offer& offer) override;
  void on_resumed(uint64_t bytes) override;
  void on_written(uint64_t bytes) override;
  void on_settled(Verdict /*verdict*/, uint64_t /*bytes*/, const Error* /*error*/) override {}
  void on_entry_settled(uint32_t id, Verdict verdict, const Error* error) override;
  bool allows_manifest() const override { return order_.manifest(); }
  void on_sealed(const mhl::Sealed& sealed) override;

 private:
  struct Session {
    SourceTree tree;  // As it has been offered, with the paths that it has here.
    std::vector<Verdict> verdicts;
    std::map<uint32_t, pb::Notes::Clip> clips;  // By their first entry.
    std::map<uint32_t, std::string> hashes;
    pb::Notes::Totals totals;
    ProgressSample progress;
    uint64_t errors_told = 0;
    bool sealed = false;
  };

  void require_asked_for(const std::string& top_name);
  bool is_in_sequence(uint32_t id) const;
  media::Clip clip_from(const pb::Notes::Clip& note) const;

  const pb::Pull& order_;
  const std::string folder_;
  Summary& summary_;
  bool wants_any_name_ = false;
  std::unordered_set<std::string> wanted_names_;
  std::vector<std::string> wanted_patterns_;
  std::optional<media::Shape> last_match_;

  std::mutex mutex_;
  Session now_;
  std::unordered_set<std::string> landed_earlier_;
};

}  // namespace fw
