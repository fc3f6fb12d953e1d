#include "server/session/session.h"

#include "server/log.h"
#include "server/session/job.h"
#include "server/session/queries.h"
#include "transport/tcp/tcp_link.h"

namespace fw {
namespace {

// Anyone can cause these lines, so they cannot be allowed to fill a disk. The metrics count them all.
bool may_log_stranger() {
  constexpr int kMostLinesAMinute = 60;
  static std::mutex mutex;
  static Deadline minute_ends;
  static int lines = 0;
  const std::lock_guard lock(mutex);
  if (Clock::now() >= minute_ends)
    std::tie(minute_ends, lines) = std::pair(Clock::now() + std::chrono::minutes(1), 0);
  return ++lines <= kMostLinesAMinute;
}

void serve_client(Conversation& conversation, const Access& access, const Visitor& visitor,
                  const Facilities& facilities) {
  bool audited = false;
  try {
    Roster::Entry entry(facilities.roster, access, conversation);
    visitor.let_in();
    conversation.greet();
    const Session session{facilities, conversation, entry, visitor.peer};
    const pb::Message first = conversation.receive();
    if (first.has_query()) {
      answer_query(session, first.query());
    } else if (first.has_request()) {
      audited = true;
      run_job(session, first.request());
    } else {
      Conversation::refuse(first);
    }
    conversation.await_hang_up();
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    facilities.metrics.count_error(error.kind());
    if (!audited) {
      log_warning("session failed", {{"key", access.key_name},
                                     {"peer", visitor.peer.text()},
                                     {"kind", std::string(name_of(error.kind()))},
                                     {"error", error.what()}});
    }
    conversation.abort(error);
  }
}

}  // namespace

void serve_connection(Visitor visitor, const Facilities& facilities) {
  try {
    if (accept_if_tcp_link(visitor.socket, facilities.desk, visitor.turned_away)) return;
    Access access;
    const KeyFinder find_key =
        [&, config = facilities.roster.config()](std::string_view identity) -> std::optional<Key> {
      for (const auto& [name, named] : config->keys) {
        if (named.key.identity() != identity) continue;
        access = {name, named.key};
        return named.key;
      }
      return std::nullopt;
    };
    Conversation conversation(accept_tls(std::move(visitor.socket), find_key, visitor.turned_away));
    serve_client(conversation, access, visitor, facilities);
  } catch (const std::exception& exception) {
    facilities.metrics.count_stranger();
    if (!may_log_stranger()) return;
    const Error error = as_error(exception);
    log_warning("connection refused", {{"peer", visitor.peer.text()},
                                       {"kind", std::string(name_of(error.kind()))},
                                       {"error", visitor.turned_away.stop_requested()
                                                     ? "it had shown no key, and its room was needed"
                                                     : error.what()}});
  }
}

}  // namespace fw
