#include "transfer/receive/receiver.h"

#include "transfer/receive/planner.h"
#include "transfer/receive/receive_lane.h"
#include "transfer/sealing.h"

namespace fw {
namespace {

// Enough for groups of thousands of small files while thousands more are on their way.
constexpr size_t kMostWindow = 8192;
constexpr size_t kFewestWindow = 16;

// An unsettled file holds a descriptor, and at worst one more for a folder of its own.
uint32_t window_for(size_t descriptors) {
  return std::clamp(descriptors / 2, kFewestWindow, kMostWindow);
}

class Receiver {
 public:
  Receiver(const ReceiveJob& job, Conversation& conversation)
      : files_(conversation, job.observer), context_{conversation,    job.options,
                                                     job.destination, job.ledger,
                                                     job.observer,    files_,
                                                     helpers_,        window_for(job.descriptors)} {}
  ~Receiver() { stop(); }

  Received run(LaneSet& lanes) {
    Conversation& conversation = context_.conversation;
    crew_.start(lanes, conversation,
                [this](LaneThread& thread) { return make_receive_lane(thread, context_, committer_); });
    pb::Message message;
    message.mutable_ready()->set_free_bytes(
        before_writing([&] { return context_.destination.free_bytes(); }));
    message.mutable_ready()->set_window(context_.window);
    conversation.send(message);

    while ((message = conversation.receive()).offer().survey()) {
      pb::Message answer;
      answer.set_bytes_needed(planner_.survey(message.offer()));
      conversation.send(answer);
    }
    if (!context_.options.dry_run()) before_writing([&] { return context_.destination.make(""); });

    for (; !message.has_tally(); message = conversation.receive()) {
      if (message.has_offer()) {
        planner_.plan(message.offer());
      } else if (message.has_reports()) {
        for (const Report& report : message.reports().reports()) on_report(report);
      } else if (message.has_playable_through()) {
        context_.observer.on_playable(message.playable_through());
      } else if (message.has_seal() && files_.size() == 0 && !context_.options.dry_run() &&
                 context_.observer.allows_manifest()) {
        const auto sealed =
            seal_taker_.take(message.seal(), context_.destination, conversation, helpers_.stop.get_token());
        if (sealed) context_.observer.on_sealed(*sealed);
      } else {
        Conversation::refuse(message);
      }
    }
    return {finish(message.tally()), seal_taker_.had_errors()};
  }

  // Lands what is complete, and clears away the rest.
  void stop() {
    crew_.stop();
    committer_.stop();
    files_.clear();
  }

 private:
  template <typename Step>
  static std::invoke_result_t<Step> before_writing(const Step& step) {
    try {
      return step();
    } catch (const Error& error) {
      throw Error(Kind::refused, error.what());
    }
  }

  void on_report(const Report& report) {
    const std::shared_ptr<Incoming> file = files_.find(report.id());
    if (!file) return;
    if (report.has_fault()) {
      files_.fail(*file, error_from(report.fault()));
    } else if (file->reported(report)) {
      committer_.add(file);
    }
  }

  pb::Tally finish(const pb::Tally& senders) {
    if (files_.size() != 0) fail(Kind::protocol, "the sender closed the job with files unsettled");
    stop();
    if (!context_.options.dry_run()) {
      WorkPool flushers(8);
      files_.warn_of_refused_attributes(
          context_.destination.finish(planner_.entries_planned(), context_.options.shard(), flushers));
    }
    pb::Message closing;
    pb::Tally& tally = *closing.mutable_tally() = files_.tally();
    tally.set_scan_errors(senders.scan_errors());
    require_agreement(tally, senders);
    context_.conversation.send(closing);
    return tally;
  }

  Register files_;
  Helpers helpers_;
  const ReceiveContext context_;
  Committer committer_{context_};
  Planner planner_{context_, committer_};
  SealTaker seal_taker_;
  Crew crew_{helpers_};
};

}  // namespace

Received receive(const ReceiveJob& job, Conversation& conversation, LaneSet& lanes) {
  Receiver receiver(job, conversation);
  try {
    return receiver.run(lanes);
  } catch (const std::exception& exception) {
    receiver.stop();
    conversation.abort(as_error(exception));
    throw;
  }
}

}  // namespace fw
