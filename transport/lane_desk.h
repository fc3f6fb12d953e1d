// Where arriving links meet their jobs. A job books tickets; each admits one link, once.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "transport/link.h"

namespace fw {

class LaneDesk {
 public:
  // Tickets and links that were not collected end with the booking.
  class Booking {
   public:
    Booking(LaneDesk& desk, size_t tickets);
    Booking(const Booking&) = delete;
    Booking& operator=(const Booking&) = delete;
    ~Booking();

    const std::vector<wire::Token>& tokens() const { return tokens_; }

    // Waits for the link that came with `token`.
    std::unique_ptr<Link> collect(const wire::Token& token);

   private:
    LaneDesk& desk_;
    std::vector<wire::Token> tokens_;
  };

  // Calls `accept` only if the ticket is good, and says whether it was.
  bool admit(const wire::Ticket& ticket, const std::function<std::unique_ptr<Link>()>& accept);

 private:
  std::mutex mutex_;
  std::condition_variable admitted_;
  std::map<wire::Token, std::unique_ptr<Link>> booked_;
};

}  // namespace fw
