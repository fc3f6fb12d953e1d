// Decides what becomes of each offered entry, from what the destination already holds.
#pragma once

#include "transfer/receive/committer.h"

namespace fw {

// Throws protocol unless every name in the offer stays inside the destination and every number is in range.
void validate(const pb::Offer& offer);

class Planner {
 public:
  Planner(const ReceiveContext& context, Committer& committer) : context_(context), committer_(committer) {}

  void plan(const pb::Offer& offer);

  // The free space that the offer needs. Changes nothing.
  uint64_t survey(const pb::Offer& offer);

  uint64_t entries_planned() const { return entries_planned_; }

 private:
  struct Candidate;

  std::vector<Candidate> examine(const pb::Offer& offer, bool make_folders);
  void consult_ledger(std::vector<Candidate>& candidates);
  Verdict plan_link(const Candidate& link) const;
  void plan_file(const Candidate& file);
  void require_replaceable(const Candidate& candidate, std::string_view difference) const;
  void start_comparing(const std::shared_ptr<Incoming>& file);

  const ReceiveContext context_;
  Committer& committer_;
  uint64_t next_id_ = 0;
  uint64_t entries_planned_ = 0;
};

}  // namespace fw
